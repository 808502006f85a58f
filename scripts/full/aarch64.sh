#!/usr/bin/env bash
# Cross-compiles for 64-bit Arm, and runs the host's tests, products and a small model on Debian's arm64 PoCL under
# qemu. The arm64 packages are unpacked into the build folder, and not installed.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

build_dir=$build_dir/aarch64
sysroot=$build_dir/sysroot
arm_packages=(
    catch2 libcli11-dev libcpp-httplib-dev libcurl4-openssl-dev libfmt-dev libicu-dev libpcre2-dev libspdlog-dev
    libssl-dev libstdc++-12-dev libutfcpp-dev nlohmann-json3-dev ocl-icd-opencl-dev opencl-clhpp-headers
    pocl-opencl-icd zlib1g-dev
)

make_sysroot() {
    if [[ -f $sysroot/packages && $(<"$sysroot/packages") == "${arm_packages[*]}" ]]; then return; fi
    local state=$build_dir/apt unpacked=$sysroot.part package link
    # With an empty list of what is installed, apt fetches every dependency.
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state")
    say "unpacking Debian's arm64 packages into $sysroot"
    rm -rf "$state" "$unpacked" "$sysroot"
    mkdir -p "$state"/{archives,lists}/partial "$unpacked"
    touch "$state/status"
    "${apt[@]}" update >&2 || say "some package lists could not be fetched"
    "${apt[@]}" install --download-only --no-install-recommends "${arm_packages[@]}" >&2 ||
        fail "could not fetch the arm64 packages"
    for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$unpacked"; done
    while read -r link; do
        ln -sfnr "$unpacked$(readlink "$link")" "$link"
    done < <(find "$unpacked" -type l -lname '/*')
    rm -rf "$state"
    echo "${arm_packages[*]}" >"$unpacked/packages"
    mv "$unpacked" "$sysroot"
}

# PoCL starts `ld` for each kernel, and that runs outside the emulator.
make_kernel_linker() {
    mkdir -p "$build_dir/linker"
    printf '#!/usr/bin/env bash\nexec aarch64-linux-gnu-ld --sysroot=%q -L=/usr/lib/gcc/aarch64-linux-gnu/12 "$@"\n' \
        "$sysroot" >"$build_dir/linker/ld"
    chmod +x "$build_dir/linker/ld"
}

# on CPU KERNELS PROGRAM [TESTS]: runs test cases on that CPU. PoCL keeps what it compiles in the folder KERNELS.
on() {
    say "on $1: $3 ${4:-}"
    env -u QUERN_DEVICE -u QUERN_FAMILY OCL_ICD_VENDORS="$sysroot/etc/OpenCL/vendors" \
        COMPILER_PATH="$build_dir/linker" POCL_CACHE_DIR="$build_dir/kernels/$2" \
        qemu-aarch64 -cpu "$1" -L "$sysroot" -E LD_LIBRARY_PATH="$sysroot/usr/lib/aarch64-linux-gnu" \
        "$build_dir/bin/$3" --warn NoTests "${@:4}" >&2
}

# count_dots KERNELS
count_dots() {
    find "$build_dir/kernels/$1" -name '*.so' -exec aarch64-linux-gnu-objdump --disassemble {} + |
        awk '$3 == "sdot" { ++count } END { print count + 0 }'
}

[[ $(uname -m) != aarch64 ]] || skip "this machine is Arm itself, so the other tests cover it"
# Ubuntu keeps its arm64 packages on other servers.
grep -qsx 'VERSION_CODENAME=bookworm' /etc/os-release || skip "the Arm packages are taken from Debian 12's sources"
install_packages g++-aarch64-linux-gnu qemu-user
make_sysroot
make_kernel_linker
configure --toolchain "$root/cmake/toolchains/aarch64-linux-gnu.cmake" -DCMAKE_SYSROOT="$sysroot" -DQUERN_MPI=OFF
build quern-host-tests quern-model-tests quern-llm

rm -rf "$build_dir/kernels"
products="mul_mat on q8_0,mul_mat fuses a bias and a residual"
# The hundreds of random graphs would take most of the time.
on neoverse-n1 host quern-host-tests "~[fusion]~[.]"
on neoverse-n1 models quern-model-tests "Llama's logits match on the device*,a persistent kernel gives the same bits*"

on neoverse-n1 dots quern-model-tests "$products"
(($(count_dots dots) > 0)) || fail "the products have no sdot, though the CPU has it"
on cortex-a53 plain quern-model-tests "$products"
(($(count_dots plain) == 0)) || fail "the products have sdot, which the CPU lacks"
say "passed"
