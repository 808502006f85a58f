#include "tests/support/described.hpp"

#include <algorithm>

#include "runtime/src/device/identity.hpp"
#include "tests/support/device.hpp"

namespace quern::test {
namespace {

constexpr std::int64_t gibibyte = std::int64_t{1} << 30;

Capabilities described_gpu(std::string name, std::string platform, std::string driver, DeviceKind kind,
                           std::int64_t compute_units, std::int64_t max_group_size, std::int64_t local_kibibytes) {
    return {.name = std::move(name),
            .platform = std::move(platform),
            .version = "OpenCL 3.0",
            .driver = std::move(driver),
            .extensions = {},
            .kind = kind,
            .compute_units = compute_units,
            .max_group_size = max_group_size,
            .local_bytes = local_kibibytes << 10,
            .memory_bytes = 8 * gibibyte,
            .max_allocation_bytes = gibibyte,
            .language_version = 300,
            .half_arithmetic = true,
            .image_buffer_pixels = 1 << 27,
            .shared_memory = kind == DeviceKind::integrated_gpu};
}

Capabilities described_adreno(std::string name, std::string driver, bool integer_dots) {
    Capabilities gpu = described_gpu(std::move(name), "QUALCOMM Snapdragon(TM)", std::move(driver),
                                     DeviceKind::integrated_gpu, 6, 1024, 32);
    gpu.sub_group_sizes = {64, 128};
    gpu.integer_dots = integer_dots;
    return identified(gpu);
}

Capabilities described_intel(std::string name, std::string driver, DeviceKind kind, std::int64_t compute_units,
                             std::vector<int> sub_group_sizes) {
    const bool is_arc = kind == DeviceKind::discrete_gpu;
    Capabilities gpu = described_gpu(std::move(name), "Intel(R) OpenCL Graphics", std::move(driver), kind,
                                     compute_units, is_arc ? 1024 : 256, 64);
    gpu.max_allocation_bytes = 4 * gibibyte - 8192;
    gpu.sub_group_sizes = std::move(sub_group_sizes);
    gpu.block_reads = gpu.integer_dots = true;
    gpu.dpas = is_arc;
    if (is_arc) gpu.extensions = {"cl_intel_subgroup_matrix_multiply_accumulate"};
    return detail::with_large_buffers(identified(gpu));
}

}  // namespace

Capabilities adreno_740() { return described_adreno("QUALCOMM ", "E031.42.20.00", false); }

Capabilities adreno_x1() {
    return described_adreno("Qualcomm(R) Adreno(TM) X1-85 GPU", "OpenCL 3.0 QUALCOMM build: 827.0 Compiler DX.18.05.00",
                            true);
}

Capabilities iris_xe() {
    return described_intel("Intel(R) Iris(R) Xe Graphics", "26.14.37833.4", DeviceKind::integrated_gpu, 96,
                           {8, 16, 32});
}

Capabilities arc_a750() {
    return described_intel("Intel(R) Arc(TM) A750 Graphics", "31.0.101.4826", DeviceKind::discrete_gpu, 448,
                           {8, 16, 32});
}

Capabilities arc_b580() {
    return described_intel("Intel(R) Arc(TM) B580 Graphics", "26.14.37833.4", DeviceKind::discrete_gpu, 160, {16, 32});
}

Capabilities mali_g610() {
    return identified(
        described_gpu("Mali-G610 MC6 r0p0", "ARM Platform", "3.0", DeviceKind::integrated_gpu, 6, 1024, 32));
}

Capabilities amd_gfx908() {
    return identified(described_gpu("gfx908:sramecc+:xnack-", "AMD Accelerated Parallel Processing", "AMD-APP (3212.0)",
                                    DeviceKind::discrete_gpu, 120, 256, 64));
}

Capabilities hopper() {
    Capabilities device;
    device.family = Family::nvidia;
    device.kind = DeviceKind::discrete_gpu;
    device.compute_units = 132;
    device.max_group_size = 1024;
    device.local_bytes = 48 << 10;
    device.max_argument_bytes = 4352;
    device.compute_capability = 90;
    return device;
}

Capabilities eight_cores() {
    Capabilities device;
    device.family = Family::cpu;
    device.kind = DeviceKind::cpu;
    device.compute_units = 8;
    device.local_bytes = 512 << 10;
    device.vector_width = 8;
    return device;
}

Capabilities stand_in_for(Capabilities described) {
    const Capabilities& own = device().capabilities();
    // Integer dots and DPAS stay, since kernels emulate them where the compiler has none.
    std::erase_if(described.extensions, [&](const std::string& name) {
        return !own.has_extension(name) || own.sub_group_sizes != described.sub_group_sizes;
    });
    std::erase_if(described.sub_group_sizes, [&](int lanes) { return !own.has_sub_group_size(lanes); });
    described.half_arithmetic = described.half_arithmetic && own.half_arithmetic;
    described.block_reads = described.block_reads && own.block_reads;
    described.image_buffer_pixels = std::min(described.image_buffer_pixels, own.image_buffer_pixels);
    described.image_alignment_bytes = own.image_alignment_bytes;
    described.max_group_size = std::min(described.max_group_size, own.max_group_size);
    described.local_bytes = std::min(described.local_bytes, own.local_bytes);
    described.max_allocation_bytes = std::min(described.max_allocation_bytes, own.max_allocation_bytes);
    return described;
}

}  // namespace quern::test
