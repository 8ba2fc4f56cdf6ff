// Small functions of every kind that the AArch64 rules cover, and a program that prints a hash of what each gives.

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long i64;
typedef unsigned long u64;
typedef unsigned __int128 u128;

static u64 of_double(double x) { u64 bits; __builtin_memcpy(&bits, &x, 8); return x == x ? bits : 1; }
static double tame(u64 a) { return (i32)a / 64.0; }
static double wild(u64 a) { double x; __builtin_memcpy(&x, &a, 8); return a & 1 ? x : (i8)a; }

u64 table[16];
static i16 shorts[16];
extern __attribute__((weak)) int absent;
struct __attribute__((packed)) record { u8 tag; u32 word; i16 half; double real; u32 bits : 24; _Bool flag; };

__attribute__((noinline)) i64 many(i8 a, u16 b, i32 c, i64 d, float e, double f, i64 g, i64 h, i64 i, i64 j, i8 k, u16 l, _Bool m) {
  return a + b * 3 + c - d + (i64)(e * f) + (g ^ h) + (i & j) + k * l + m;
}
__attribute__((noinline)) u64 twice(u64 a) { return a * 2 + table[1]; }
u64 (*volatile indirect)(u64) = twice;

#define CASES(X) \
  X(add, return a + b + (u32)(a - 4096) + (a + 0x123000) + (b - 77) + (i32)b + (u8)a + (i16)b * 4) \
  X(shifted, return (a + (b << 5)) ^ ((i32)a - ((i32)b >> 3)) ^ (b | a >> 17) ^ (a & ~b) ^ ~(u32)a) \
  X(masks, return (a & 0xff00) + ((u32)b | 0xf000000f) + (a ^ 0x5555) + (b & 0xffffffff00000fff) + (a >> 9 & 0x7f)) \
  X(multiply, return a * b + (u32)a * (u32)b - a * 10 + (u8)(a * b) + (u64)((u128)a * b >> 64) + (u64)((__int128)(i64)a * (i64)b >> 64)) \
  X(divide, return a / (b | 1) + (u32)a % ((u32)b | 1) + (i64)a / 7 + (i32)b % 10 + (i16)a / ((i16)b & 0x7ff | 1) + (u8)a % 3 + (i32)a / 8) \
  X(shift, return (a << (b & 63)) + ((u32)a >> (b & 31)) + ((i64)a >> (b & 63)) + (u16)((u16)a << (b & 7)) + ((i8)a >> (b & 7))) \
  X(rotate, return __builtin_rotateleft64(a, b) + __builtin_rotateright32(a, b) + __builtin_rotateleft32(b, 5) + __builtin_rotateleft16(a, b) + (a << 8 | b >> 56)) \
  X(counts, return __builtin_popcountl(a) + 3 * __builtin_popcount(b) + 5 * __builtin_clzl(a | 1) + 7 * __builtin_ctz(b | 1 << 30) + __builtin_clzg((u8)a, 8)) \
  X(reverse, return __builtin_bswap64(a) + __builtin_bswap32(b) + __builtin_bswap16(a) + __builtin_bitreverse32(a) + __builtin_bitreverse8(b)) \
  X(compare, return (a < b) + 2 * ((i32)a >= (i32)b) + 4 * ((i8)a > (i8)b) + 8 * ((u16)a == (u16)b) + 16 * ((i64)a < -5) + 32 * (a != 4096 && b > 7)) \
  X(choose, return (a > b ? a : b) + ((i32)a < 0 ? -(u32)a : (u32)a) + (a & 4 ? 1 : b) + (b & 1 ? (u8)a : (u8)-1) + ((i16)a < (i16)b ? (i16)a : (i16)b)) \
  X(overflow, u32 w; u64 x; i32 y; i64 z; u8 v; \
    u64 flags = __builtin_add_overflow((u32)a, (u32)b, &w) + 2 * __builtin_sub_overflow(a, b, &x) + 4 * __builtin_add_overflow((i32)a, -9, &y) \
      + 8 * __builtin_mul_overflow((i64)a, (i64)b, &z) + 16 * __builtin_add_overflow((u8)a, (u8)b, &v); \
    return flags + w + x + y + z + v) \
  X(saturate, return __builtin_elementwise_add_sat((i32)a, (i32)b) + __builtin_elementwise_sub_sat(a, b)) \
  X(wide, u128 x = (u128)a << 64 | b; u128 y = (x * x + (x >> (b & 127))) - (x << (a & 127)); return y + (y >> 64) + (x < y)) \
  X(doubles, double x = tame(a); double y = tame(b); \
    return of_double(x * y - x / (y + 0.3) + __builtin_fma(-x, y, 1.5) + __builtin_sqrt(__builtin_fabs(x)) + __builtin_copysign(x, y))) \
  X(floats, float x = tame(a); float y = (u32)b; return of_double(x * 2.0f + y * -0.1f - __builtin_fmaxf(x, 31.0f) + __builtin_fminf(x, 0.125f))) \
  X(rounding, double x = tame(a); return (i64)(__builtin_floor(x) + __builtin_ceil(x) * 3 + __builtin_round(x) * 5 + __builtin_trunc(x) * 7 + __builtin_rint(x))) \
  X(convert, return (i32)tame(a) + (u64)(float)(b >> 1) + (i16)((i8)a * 1.5f) + (u32)((u16)b * 0.75) + of_double((i64)a) + of_double(b)) \
  X(float_compare, double x = wild(a); double y = wild(b); \
    return (x < y) + 2 * (x >= y) + 4 * (x != y) + 8 * !(x > y) + 16 * __builtin_islessgreater(x, y) + 32 * __builtin_isunordered(x, y) \
      + 64 * (x == 0) + 128 * !(x <= y) + of_double(x > 1 ? x : y)) \
  X(globals, table[a & 15] += b; shorts[b & 15] = a; return table[b & 15] + shorts[(i32)a & 15] + (&absent != 0)) \
  X(locals, volatile i8 bytes[40]; volatile float reals[300]; \
    for (i32 i = 0; i < 40; i++) { bytes[i] = a >> i; reals[i * 7] = (i8)b + i; } \
    return bytes[b % 40] + (u8)bytes[39] + of_double(reals[273] + reals[a % 40 * 7])) \
  X(fields, static volatile struct record r; r.tag = a; r.word = b; r.half = a; r.real = tame(b); r.bits = a; r.flag = a > b; \
    return r.tag + r.word + r.half + of_double(r.real) + r.bits + r.flag) \
  X(loop, double sum = 0; u8 low = a; _Bool odd = 0; \
    for (u32 i = b % 9; i; i--) { sum = sum * 0.5 + low; low = low * 5 + 1; if (low & 16) odd = !odd; else if ((i8)low < 0) break; } \
    return of_double(sum) + odd) \
  X(cases, switch (a % 7) { case 0: return b; case 1: return twice(b); case 2: table[3] = a; case 5: return b >> 3; default: return 9; }) \
  X(calls, return many(a, b, a, b, (i8)a, (i8)b, a, b, a, 5, b, a, a < b) + indirect(a)) \
  X(tail_call, return indirect(a ^ b))

#define DEFINE(name, ...) __attribute__((noinline)) u64 name(u64 a, u64 b) { __VA_ARGS__; }
#define LIST(name, ...) name,
CASES(DEFINE)
static u64 (*const FUNCTIONS[])(u64, u64) = {CASES(LIST)};
static const u64 EDGES[] = {0, 1, -1, 2, 127, 128, 4096, 0x7fffffff, 0x80000000, 0xffffffff, 1ul << 63, -1ul >> 1, 0x7ff0000000000001};

void print(const char *text, u64 size);

int main(void) {
  u64 random = 88172645463325252;
  for (u32 index = 0; index < sizeof FUNCTIONS / sizeof *FUNCTIONS; index++) {
    u64 hash = 0;
    for (u32 round = 0; round < 13 * 13 + 1000; round++) {
      random ^= random << 13, random ^= random >> 7, random ^= random << 17;
      u64 a = round < 13 * 13 ? EDGES[round / 13] : random, b = round < 13 * 13 ? EDGES[round % 13] : random * 0x9e3779b97f4a7c15 >> round % 64;
      hash = (hash ^ hash >> 29) * 0x100000001b3 + FUNCTIONS[index](a, b);
    }
    char line[17];
    for (i32 digit = 0; digit < 16; digit++) line[digit] = "0123456789abcdef"[hash >> 4 * digit & 15];
    line[16] = '\n';
    print(line, 17);
  }
  return 0;
}
