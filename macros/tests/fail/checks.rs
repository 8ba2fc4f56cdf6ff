tinsel_macros::target! {
    include "generic/opcodes.tin";
    def Toy : Target<["toy"]>;
    def toy1 : Chip<[]>;
    combine (G_MUL $unread, 0) => 0;
    legalize G_ADD { scalar => legal; s32 => legal; }
    combine (G_UDIV $a, const:$c) if $c <= 1 => $a;
    combine (G_UDIV _, const:$c) if $c >= 1 => 0;
    legalize G_OR { s32 => lower; }
    combine (G_SUB $a, $b) => (G_SUB $b, $a);
}

fn main() {}
