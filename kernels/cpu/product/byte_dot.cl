// Sums of products of unsigned bytes and signed bytes, four in each lane, in the best instructions at hand.
//
//   Partial                          a vector of running sums, which starts at zero
//   Quad, QUAD_AT(address)           four signed bytes, in the form that the instruction takes best
//   add_products(partial, bytes, x)  adds each lane's four bytes times the Quad x, none of which is -128
//   widened(partial)                 its sums as 32-bit integers
//   PARTIAL_LIMIT(bits)              how many times bytes of that many bits may be added to one Partial
//   SIGNED_BYTES                     1 if the bytes are taken as signed after all, since Arm multiplies like with like
#pragma own Quad Partial Bytes add_products widened

// PoCL's packages compile for the first CPU of each generation, so the compiler may not know of the host's VNNI.
#if !defined(NO_INLINE_ASSEMBLY) && defined(__AVX512VL__) && (defined(__AVX512VNNI__) || HOST_HAS_VNNI)
// The instruction broadcasts x from memory. One of its own would take a turn from the multipliers on Zen 4.
#define BROADCAST_8 "%{1to8%}"
#define BROADCAST_16 "%{1to16%}"
#define DOT_INSTRUCTION(sums, a, x) "vpdpbusd %2" JOIN(BROADCAST_, LANES) ", %1, %0" : "+v"(sums) : "v"(a), "m"(*(x))
#define QUAD_AT(address) (address)
typedef BLOCK_SPACE const int* Quad;
#elif !defined(NO_INLINE_ASSEMBLY) && defined(__AVXVNNI__) && LANES == 8
#define DOT_INSTRUCTION(sums, a, x) "%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"((Integer)(x))
#elif defined(TILE_LOOP) && defined(__AVX512VL__) && (defined(__AVX512VNNI__) || HOST_HAS_VNNI) && LANES == 16
// PoCL drops a kernel's own target, so without assembly only a function that stays out of line gets the instruction.
// Were it static, PoCL would cut it off from the kernel's local memory.
int16 llvm_vpdpbusd(int16 sums, uint16 a, int16 b) __asm__("llvm.x86.avx512.vpdpbusd.512");
#define DOT_INTRINSIC llvm_vpdpbusd
#undef TILE_LOOP
#define TILE_LOOP __attribute__((noinline, target("avx512vnni"))) ENTRY_ATTRIBUTES
#elif defined(__AVX512BW__) && LANES == 16
#define PAIR_BUILTIN(name) __builtin_ia32_##name##512
#elif defined(__AVX2__) && LANES == 8
#define PAIR_BUILTIN(name) __builtin_ia32_##name##256
#elif !defined(NO_INLINE_ASSEMBLY) && defined(__aarch64__) && HOST_HAS_ARM_DOT && LANES == 8
#define SIGNED_BYTES 1
#endif
#ifndef SIGNED_BYTES
#define SIGNED_BYTES 0
#endif
#ifndef QUAD_AT
#define QUAD_AT(address) (*(address))
typedef int Quad;
#endif

#ifdef PAIR_BUILTIN
// Each half of a lane sums two products in 16 bits.
typedef short Partial __attribute__((ext_vector_type(2 * LANES)));
typedef char Bytes __attribute__((vector_size(4 * LANES)));
#define PARTIAL_LIMIT(bits) (32767 / (2 * 127 * ((1 << (bits)) - 1)))

INLINE Partial add_products(Partial partial, Word bytes, Quad x) {
    partial += PAIR_BUILTIN(pmaddubsw)(__builtin_astype(bytes, Bytes), __builtin_astype((Integer)x, Bytes));
#ifndef NO_INLINE_ASSEMBLY
    // Left alone, LLVM makes all the products first, and runs out of registers.
    __asm__ volatile("" : "+v"(partial));
#endif
    return partial;
}
INLINE Integer widened(Partial partial) {
    return __builtin_astype(PAIR_BUILTIN(pmaddwd)(partial, __builtin_astype((Integer)0x10001, Partial)), Integer);
}

#else
typedef Integer Partial;
// Nothing overflows, but with only one sum in the making, two short chains of dots end sooner than a long one.
#define PARTIAL_LIMIT(bits) (BANDS * TILE_TOKENS == 1 ? 4 : 8)

#if SIGNED_BYTES
// Debian's PoCL compiles for any Arm CPU. It then aborts at LLVM's intrinsic, and drops the instruction without a word
// if it is written by name. So it is written as a number, into which symbols bring the numbers of the registers.
#define SDOT(sums, a, b)                                                                                     \
    __asm__(".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" \
            ".set .Lv\\n, \\n\n"                                                                             \
            ".endr\n"                                                                                        \
            ".inst 0x4e809400 + .L%0 + (.L%1 << 5) + (.L%2 << 16)"                                           \
            : "+w"(sums)                                                                                     \
            : "w"(a), "w"(b))
#endif

INLINE Partial add_products(Partial partial, Word bytes, Quad x) {
#ifdef DOT_INTRINSIC
    partial = DOT_INTRINSIC(partial, bytes, (Integer)x);
#elif defined(DOT_INSTRUCTION)
    __asm__(DOT_INSTRUCTION(partial, bytes, x));
#elif SIGNED_BYTES
    int4 low = partial.lo, high = partial.hi;
    SDOT(low, bytes.lo, (int4)x);
    SDOT(high, bytes.hi, (int4)x);
    partial = (Partial)(low, high);
#else
    UNROLL for (int i = 0; i < 4; ++i) partial += JOIN(as_int, LANES)(bytes >> 8 * i & 255u) * (int)(char)(x >> 8 * i);
#endif
    return partial;
}
INLINE Integer widened(Partial partial) { return partial; }
#endif
