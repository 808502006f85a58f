// When a block of 32 activations that is rounded to int8 needs a second term.
//
// The block's greatest magnitude becomes 127 steps, so one huge value leaves its neighbours few steps or none. What the
// rounding lost is then rounded in its turn, with a unit of its own, and multiplied too. A product that only waits for
// memory can afford this rest for every block. One that is bound by arithmetic gives it to a block if
//   - its error is over 1.9% of its size, to which no value adds more than 32 steps, so that outliers hide nothing; or
//   - half of its values that are not zero have under 8 steps, which shows outliers that are too many for that.
// That is one block in seven of SmolLM2's, and hardly any of normal noise.
#pragma once

// Each is summed over a block. `steps` is a vector of its values before they were rounded, and `whole` after.
#define EXCESS_ERROR(steps, whole) \
    (((steps) - (whole)) * ((steps) - (whole)) - 0.019f * 0.019f * min((steps) * (steps), 32.0f * 32))
#define EXCESS_OF_SMALL(steps) ((steps) * (steps) >= 8.0f * 8 ? -1.0f : min((steps) * (steps) * 0x1p100f, 1.01f))
#define NEEDS_REST(excess_error, excess_of_small) ((excess_error) > 0 || (excess_of_small) > 0)
