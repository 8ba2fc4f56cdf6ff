tinsel_macros::target! {
    include "generic/opcodes.tin";
    def Toy : Target<["toy"]>;
    def Fast : Featur<"fast">;
    combine (G_ADD $left, 0) => $lfet;
    combine (G_SUB $a $b) => $a;
    combine (G_MUL $a) => $a;
}

fn main() {}
