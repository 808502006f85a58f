// Splits the epilogue of pairs.cl in two, so that its operands arrive while the sums are made. A bias comes from far
// away, and after the sums nothing would hide the wait.
#pragma own Operands fetch_operands epilogue_with

typedef struct {
    float values[OPERANDS + 1];
} Operands;

#undef RESULT_EXPERT
#define RESULT_EXPERT (long)expert
INLINE Operands fetch_operands(const Pair* pair, long token, int row, int expert) {
    const Operands operands = {{OPERAND_LOADS}};
    return operands;
}

INLINE float epilogue_with(Operands operands, float first, float second) { EPILOGUE_OF_VALUES }
