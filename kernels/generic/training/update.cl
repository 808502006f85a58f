// One step of SGD or AdamW on one parameter and its MOMENTS, in place. An item takes vectors of LANES values.
#pragma own store_moment update
#include "lib/lanes.cl"

// Where a gradient stays zero, a moment would decay to a subnormal number and stay there, which slows CPUs.
INLINE void store_moment(global uchar* moment, Index i, Real value) {
    STORE(f32, LANES, moment, i, fabs(value) < FLT_MIN ? (Real)0 : value);
}

INLINE void update(const Args* a, int group, int groups, local uchar* scratch) {
    AWAIT_INPUTS();
    const float4 factors = LOAD(f32, 4, a->factors, 0);
    const float gradient_scale = factors.x, rate = factors.y, step = factors.z;
    if (HAS_FAULT() || step == 0) return;
#if MOMENTS == 2
    const float stride = rate / -expm1(step * a->log_beta1), root_scale = rsqrt(-expm1(step * a->log_beta2));
#endif
    FOR_EACH_ITEM(vector) {
        const Index i = vector * LANES;
        const Real parameter = VECTOR(f32, a->parameter, i);
        Real gradient = VECTOR(f32, a->gradient, i) * gradient_scale;
#if MOMENTS == 2
        const Real old_mean = VECTOR(f32, a->moment0, i), old_square = VECTOR(f32, a->moment1, i);
        const Real mean = old_mean + (gradient - old_mean) * a->pace1;
        const Real square = old_square + (gradient * gradient - old_square) * a->pace2;
        store_moment(a->moment0, i, mean);
        store_moment(a->moment1, i, square);
        const Real change = rate * a->weight_decay * parameter + stride * mean / (sqrt(square) * root_scale + a->eps);
#else
        gradient += a->weight_decay * parameter;
#if MOMENTS == 1
        const Real velocity = VECTOR(f32, a->moment0, i) * a->momentum + gradient;
        store_moment(a->moment0, i, velocity);
        gradient = a->nesterov ? gradient + a->momentum * velocity : velocity;
#endif
        const Real change = rate * gradient;
#endif
        STORE(f32, LANES, a->parameter, i, parameter - change);
    }
}
