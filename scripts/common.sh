# shellcheck shell=bash
# Installing and building, for the other scripts and .ci/run. It prints only to standard error.
#
#   QUERN_BUILD_DIR             the build folder; default: build/ in the repository
#   CMAKE_BUILD_PARALLEL_LEVEL  compile jobs; default: one for each core, as far as memory allows

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_dir=$(realpath -m "${QUERN_BUILD_DIR:-$root/build}")

# The same names on Debian 12 and Ubuntu 24.04. "a|b" installs a unless either is there.
required_packages=(
    ca-certificates catch2 cmake g++ 'make|ninja-build' 'pkgconf|pkg-config'
    libcli11-dev libcpp-httplib-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev|libcurl4-nss-dev' libfmt-dev libicu-dev
    libpcre2-dev libspdlog-dev libssl-dev libutfcpp-dev nlohmann-json3-dev zlib1g-dev
    libopenmpi-dev ocl-icd-opencl-dev opencl-clhpp-headers openmpi-bin pocl-opencl-icd
)
# Without these, everything but quern-whisper is built. Its tests make their recordings with the program ffmpeg.
# shellcheck disable=SC2034
audio_packages=(ffmpeg libavcodec-dev libavformat-dev libswresample-dev)

say() { echo "${0##*/}: $*" >&2; }

fail() {
    say "$*"
    exit 1
}

# Ends a rig that cannot run here. test.sh --full repeats the reason at its end.
skip() {
    say "SKIPPED: $*"
    exit 0
}

has_program() { command -v "$1" >/dev/null; }

is_installed() {
    local alternatives
    IFS='|' read -ra alternatives <<<"$1"
    grep -qx installed < <(dpkg-query --show --showformat '${db:Status-Status}\n' "${alternatives[@]}" 2>/dev/null)
}

# Installs the required packages and those given. It needs neither root nor a network if all are there.
install_packages() {
    local package wanted=("${required_packages[@]}" "$@") missing=() as_root=()
    if ! has_program apt-get; then
        say "this system has no apt, so I assume that it has its own versions of: ${wanted[*]%%|*}"
        return
    fi
    for package in "${wanted[@]}"; do
        is_installed "$package" || missing+=("${package%%|*}")
    done
    ((${#missing[@]})) || return 0

    if ((EUID != 0)); then
        has_program sudo || fail "there is no sudo; as root, run: apt-get install ${missing[*]}"
        as_root=(sudo "--preserve-env=http_proxy,https_proxy,no_proxy")
    fi
    say "installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq >&2 || say "the package lists could not be updated; trying the old ones"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -q --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}" >&2 ||
        fail "could not install ${missing[*]}"
}

# Its arguments go to CMake.
configure() {
    local options=("$@")
    if [[ ! -f $build_dir/CMakeCache.txt ]]; then
        # The speed is in the kernels, so -O3 would only lengthen the build.
        options+=("-DCMAKE_CXX_FLAGS_RELEASE=-O2 -DNDEBUG")
        if has_program ninja; then options+=(-G Ninja); fi
        if has_program ccache; then options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
    fi
    cmake -S "$root" -B "$build_dir" --log-level=WARNING "${options[@]}" >&2
}

build_jobs() {
    local cores gibibytes
    cores=$(nproc)
    gibibytes=$(($(getconf _PHYS_PAGES) * $(getconf PAGE_SIZE) >> 30))
    # A compile job can take 1 GiB.
    echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((gibibytes < 1 ? 1 : gibibytes < cores ? gibibytes : cores))}"
}

# Builds the targets given.
build() {
    say "building in $build_dir"
    cmake --build "$build_dir" --parallel "$(build_jobs)" --target "$@" >&2
}

# Runs test cases side by side. Its arguments go to CTest.
run_cases() { ctest --test-dir "$build_dir" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"; }

# make_venv FOLDER REQUIREMENTS: a Python environment, which is installed again only when that file changes.
make_venv() {
    if cmp -s "$2" "$1/requirements.txt"; then return; fi
    say "installing the Python packages of ${2#"$root"/} into $1"
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --requirement "$2" >&2
    cp "$2" "$1/requirements.txt"
}
