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
            .shared_memory = kind == DeviceKind::integrated_gpu,
            .watchdog_seconds = kind == DeviceKind::integrated_gpu ? 0.5 : 2};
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
    const bool is_arc = name.find("Arc") != std::string::npos;
    Capabilities gpu = described_gpu(std::move(name), "Intel(R) OpenCL Graphics", std::move(driver), kind,
                                     compute_units, is_arc ? 1024 : 256, 64);
    gpu.max_allocation_bytes = 4 * gibibyte - 8192;
    gpu.sub_group_sizes = std::move(sub_group_sizes);
    gpu.shuffle_lanes = 16;
    gpu.block_reads = gpu.integer_dots = true;
    gpu.dpas = is_arc;
    if (is_arc) gpu.extensions = {"cl_intel_subgroup_matrix_multiply_accumulate"};
    return detail::with_large_buffers(identified(gpu));
}

Capabilities described_mali(std::string name, std::int64_t compute_units, std::int64_t max_group_size, int wave) {
    Capabilities gpu = described_gpu(std::move(name), "ARM Platform", "3.0", DeviceKind::integrated_gpu, compute_units,
                                     max_group_size, 32);
    gpu.extensions = {"cl_khr_subgroup_shuffle", "cl_arm_integer_dot_product_int8",
                      "cl_arm_integer_dot_product_accumulate_int8"};
    gpu.integer_dots = true;
    gpu.shuffle_lanes = wave;
    return identified(gpu);
}

Capabilities described_amd(std::string name, std::int64_t compute_units, int least_wave) {
    Capabilities gpu = described_gpu(std::move(name), "AMD Accelerated Parallel Processing", "3590.0 (HSA1.1,LC)",
                                     DeviceKind::discrete_gpu, compute_units, 256, 64);
    gpu.integer_dots = gpu.amd_builtins = true;
    gpu.shuffle_lanes = least_wave;
    return identified(gpu);
}

}  // namespace

Capabilities adreno_642() { return described_adreno("QUALCOMM Adreno(TM) 642L", "E031.38.01.08", false); }

Capabilities adreno_740() { return described_adreno("QUALCOMM ", "E031.42.20.00", false); }

Capabilities adreno_x1() {
    return described_adreno("Qualcomm(R) Adreno(TM) X1-85 GPU", "OpenCL 3.0 QUALCOMM build: 827.0 Compiler DX.18.05.00",
                            true);
}

Capabilities adreno_840() { return described_adreno("QUALCOMM Adreno(TM) 840", "E031.50.19.18", true); }

Capabilities adreno_850() { return described_adreno("QUALCOMM Adreno(TM) 850", "E17.51", true); }

Capabilities adreno_x2() { return described_adreno("Qualcomm(R) Adreno(TM) X2-90 GPU", "DX.50", true); }

Capabilities uhd_620() {
    Capabilities gpu =
        described_intel("Intel(R) UHD Graphics 620", "22.43.24595", DeviceKind::integrated_gpu, 24, {8, 16, 32});
    gpu.integer_dots = false;
    return gpu;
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

Capabilities arc_b390() {
    return described_intel("Intel(R) Arc(TM) B390 GPU", "32.0.101.8509", DeviceKind::integrated_gpu, 96, {16, 32});
}

Capabilities mali_g610() { return described_mali("Mali-G610 MC6 r0p0", 6, 1024, 16); }
Capabilities mali_g52() { return described_mali("Mali-G52 r1p0", 2, 384, 8); }

Capabilities amd_gfx906() { return described_amd("gfx906:sramecc+:xnack-", 60, 64); }
Capabilities amd_gfx908() { return described_amd("gfx908:sramecc+:xnack-", 120, 64); }
Capabilities amd_gfx1030() { return described_amd("gfx1030", 40, 32); }
Capabilities amd_gfx1100() { return described_amd("gfx1100", 48, 32); }

Capabilities hopper() {
    Capabilities device;
    device.family = Family::nvidia;
    device.kind = DeviceKind::discrete_gpu;
    device.compute_units = 132;
    device.max_group_size = 1024;
    device.local_bytes = 48 << 10;
    device.max_argument_bytes = 4352;
    device.compute_capability = 90;
    device.shuffle_lanes = 32;
    device.half_arithmetic = device.integer_dots = true;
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
    // Only a size that is required is sure to be wide enough.
    if (described.sub_group_sizes.empty() && own.has_sub_group_size(described.shuffle_lanes))
        described.sub_group_sizes = {described.shuffle_lanes};
    if (own.shuffle_lanes == 0 || described.sub_group_sizes.empty())
        described.shuffle_lanes = std::min(described.shuffle_lanes, own.shuffle_lanes);
    // NVIDIA's shuffles and halves are spelt in PTX, which the programs for other GPUs do not hold.
    if (own.compute_capability != 0 && described.compute_capability == 0)
        described.shuffle_lanes = 0, described.half_arithmetic = false;
    described.amd_builtins = own.amd_builtins;
    described.compute_capability = std::min(described.compute_capability, own.compute_capability);
    described.half_arithmetic = described.half_arithmetic && own.half_arithmetic;
    described.block_reads = described.block_reads && own.block_reads;
    described.image_buffer_pixels = std::min(described.image_buffer_pixels, own.image_buffer_pixels);
    described.image_alignment_bytes = own.image_alignment_bytes;
    described.max_group_size = std::min(described.max_group_size, own.max_group_size);
    described.local_bytes = std::min(described.local_bytes, own.local_bytes);
    described.max_allocation_bytes = std::min(described.max_allocation_bytes, own.max_allocation_bytes);
    return described;
}

Capabilities stand_in_with_waves(int wave, int shuffle_lanes) {
    Capabilities gpu = amd_gfx1030();
    gpu.sub_group_sizes = {wave};
    gpu.shuffle_lanes = device().capabilities().has_sub_group_size(wave) ? shuffle_lanes : 0;
    return stand_in_for(gpu);
}

}  // namespace quern::test
