// When a block of 32 activations that is rounded to int8 needs a second term.
//
// The block's greatest magnitude becomes 127 steps, so one huge value leaves its neighbours few steps or none. What the
// rounding lost, the block's rest, is then rounded in its turn and multiplied too. Two things show the need:
//   - an error that is large beside the block's size. So that outliers hide none, a value counts for at most 32 steps,
//     and all those of over 70 share one fixed amount;
//   - more small values than others, not counting zeros, which shows outliers that are too many for that.
#pragma once

// Each is summed over a block. `steps` is a vector of its values before they were rounded, and `whole` after.
#define SQUARED_ERROR(steps, whole) (((steps) - (whole)) * ((steps) - (whole)))
#define SQUARED_SIZE(steps) (((steps) * (steps) < 70.0f * 70 ? min((steps) * (steps), 32.0f * 32) : 0.0f) + 48)
#define EXCESS_UNDER(least, steps) \
    ((steps) * (steps) >= (least) * (least) ? -1.0f : min((steps) * (steps) * 0x1p100f, 1.01f))

// A GPU judges each block alone. That picks one in seven of SmolLM2's, and hardly any of normal noise.
#define EXCESS_ERROR(steps, whole) (SQUARED_ERROR(steps, whole) - 0.019f * 0.019f * SQUARED_SIZE(steps))
#define EXCESS_OF_SMALL(steps) EXCESS_UNDER(8.0f, steps)
#define NEEDS_REST(excess_error, excess_of_small) ((excess_error) > 0 || (excess_of_small) > 0)

// A CPU has a stretch of a token's blocks at hand, and picks half as many. A grave loss always needs a rest. One that
// is only too great needs it if the stretch's other losses do not make up for it.
#define GRAVE_ERROR 0.025f
#define GRAVELY_SMALL 5.0f
#define GREATEST_ERROR 0.018f
