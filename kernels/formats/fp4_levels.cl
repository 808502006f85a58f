// The levels of mxfp4 and nvfp4: twice the 4-bit floats E2M1, plus 12.
#define HAS_FP4_NIBBLES 1
#define LEVELS 12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0
