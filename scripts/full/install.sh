#!/usr/bin/env bash
# Uses Quern in each way that docs/install.md gives. The static library is that of the usual build. The shared one is
# built from a clone, by clang, with warnings as errors.
set -euo pipefail
# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

work=$build_dir/install-rig
programs=(quern-bench quern-info quern-llm quern-train quern-whisper)
clang_options=(-DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O0
    -DBUILD_SHARED_LIBS=ON -DQUERN_WERROR=ON)

# expect TEXT COMMAND...: it must succeed, and print that.
expect() {
    local printed
    printed=$("${@:2}") || fail "${*:2} failed"
    [[ $printed == "$1" ]] || fail "${*:2} printed '$printed', not '$1'"
}

# build_app FOLDER OPTION...: builds tests/outside_app with CMake.
build_app() {
    rm -rf "$1"
    cmake -S "$work/app" -B "$1" -G Ninja --log-level=WARNING --no-warn-unused-cli \
        -DCMAKE_CXX_COMPILER_LAUNCHER=ccache "${@:2}" >&2
    build_dir=$1 build all
}

# run_app FOLDER
run_app() {
    expect "$version 5 11" "$1/app"
    expect 2 timeout 240 mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,tcp \
        --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo -n 2 "$1/ranks"
}

# hide PACKAGE...: prints the options that make find_package fail for them.
hide() { printf -- '-DCMAKE_DISABLE_FIND_PACKAGE_%s=ON\n' "$@"; }

# check_find_package PREFIX HIDDEN_PACKAGE...
check_find_package() {
    local hidden
    mapfile -t hidden < <(hide "${@:2}")
    build_app "$work/found" -DCMAKE_PREFIX_PATH="$1" -DQUERN_COMPONENTS=mpi "${hidden[@]}"
    grep -qF "quern_DIR:PATH=$1/" "$work/found/CMakeCache.txt" || fail "CMake found another Quern than that in $1"
    run_app "$work/found"
    expect "$version 5 11" "$work/found/quern-plug-in-host" "$work/found/libquern-plug-in.so"
    build_app "$work/found" -DCMAKE_PREFIX_PATH="$1" "${hidden[@]}" -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON
    [[ $(ldd "$work/found/app") != *libmpi* ]] || fail "an app that does not ask for MPI loads it"
}

# check_pkg_config PREFIX
check_pkg_config() {
    local -x PKG_CONFIG_PATH
    local flags pair
    PKG_CONFIG_PATH=$(find "$1" -name pkgconfig)
    expect "$version" pkg-config --modversion quern
    mkdir -p "$work/by-hand"
    for pair in app:quern ranks:quern-mpi; do
        # Without -r, read undoes pkg-config's escapes.
        # shellcheck disable=SC2162
        read -a flags < <(pkg-config --cflags --libs "${pair#*:}")
        g++ -std=c++20 -Wall -Wextra -Wpedantic -Werror "$work/app/${pair%:*}.cpp" "${flags[@]}" \
            "-Wl,-rpath,$PKG_CONFIG_PATH/.." -o "$work/by-hand/${pair%:*}"
    done
    run_app "$work/by-hand"
}

# write_logits BIN_FOLDER FILE
write_logits() { (cd / && "$1/quern-llm" logits -m "$work/tiny-llama" --tokens 1,2,3 --out "$2"); }

# install_and_move KIND: installs the build into $work/KIND, by way of another prefix, and keeps its logits.
install_and_move() {
    cmake --install "$build_dir" --prefix "$work/elsewhere" >/dev/null
    mv "$work/elsewhere" "$work/$1"
    write_logits "$build_dir/bin" "$work/$1.npy"
}

# check_programs PREFIX KIND
check_programs() {
    local program
    expect "$(printf '%s\n' "${programs[@]}")" ls "$1/bin"
    for program in "${programs[@]}"; do expect "$program $version" "$1/bin/$program" --version; done
    write_logits "$1/bin" "$work/installed.npy"
    cmp "$work/$2.npy" "$work/installed.npy" || fail "the quern-llm in $1 gives other logits than the one that was built"
    rm "$work/installed.npy"
}

# unpack_deb KIND DEPENDENCY...: makes the build's .deb, checks it, and unpacks it into $work/KIND-deb.
unpack_deb() {
    local deb depends dependency
    cpack --config "$build_dir/CPackConfig.cmake" -B "$work/$1-deb" >&2
    deb=$(echo "$work/$1-deb/quern_${version}_"*.deb)
    depends=$(dpkg-deb --field "$deb" Depends)
    say "it depends on $depends"
    for dependency in lib{avformat,curl,fmt,icu,opencl1,openmpi,pcre2,spdlog,ssl} zlib1g "${@:2}"; do
        [[ $depends == *"$dependency"* ]] || fail "$deb does not depend on $dependency"
    done
    apt-get install --simulate --no-install-recommends "$deb" >/dev/null || fail "apt cannot install $deb"
    dpkg-deb --extract "$deb" "$work/$1-deb"
    diff <(cd "$work/$1" && find . | sort) <(cd "$work/$1-deb/usr" && find . | sort) ||
        fail "$deb does not hold what cmake --install gives"
}

check_static_library() {
    say "installing the static library"
    configure
    build quern quern_mpi "${programs[@]}"
    version=$(sed -n 's/^CMAKE_PROJECT_VERSION:STATIC=//p' "$build_dir/CMakeCache.txt")
    install_and_move static
    unpack_deb static libfmt-dev libspdlog-dev opencl-dev zlib1g-dev
    check_programs "$work/static" static
    check_programs "$work/static-deb/usr" static
    check_find_package "$work/static" nlohmann_json
    check_pkg_config "$work/static"

    # The linker would merge these with an app's own copies, which other macros make behave differently.
    nm --demangle --defined-only "$build_dir/libquern.a" >"$work/symbols"
    if grep -Em 1 '\bcl::' "$work/symbols"; then fail "the library defines names of OpenCL's C++ header"; fi
    say "compiling each installed header alone"
    find "$work/static/include" -name '*.hpp' -print0 | xargs -0 -n 1 -P "$(build_jobs)" \
        g++ -std=c++20 -Wall -Wextra -Wpedantic -Werror -I "$work/static/include" -fsyntax-only -x c++ /dev/null -include
}

check_fetch_content() {
    say "fetching the library, with the programs' and the tests' dependencies hidden"
    # A repository of its own has the changes that are not committed, and needs no clone to start from.
    local hidden git=(git --git-dir "$work/origin" --work-tree "$root")
    git init --quiet --bare --initial-branch main "$work/origin"
    "${git[@]}" add --all -- "$root"
    "${git[@]}" -c user.name=rig -c user.email= commit --quiet --no-gpg-sign --message snapshot

    mapfile -t hidden < <(hide Catch2 CLI11 CURL ICU OpenSSL)
    build_app "$work/fetching" -DQUERN_URL="file://$work/origin" -DFETCHCONTENT_BASE_DIR="$work" \
        -DQUERN_COMPONENTS=mpi "${clang_options[@]}" "${hidden[@]}"
    run_app "$work/fetching"
    expect "" find "$work/quern-build" -name examples -o -name benchmarks -o -name tests
    cmake --install "$work/fetching" --prefix "$work/unasked" >/dev/null
    [[ ! -e $work/unasked ]] || fail "an app that fetches Quern installs it too"
}

check_shared_library() {
    say "building everything with clang"
    # In FetchContent's folders, so that ccache has the library's objects.
    local root=$work/quern-src build_dir=$work/quern-build
    rm -rf "$build_dir"
    configure "${clang_options[@]}"
    build all
    run_cases --tests-regex 'transformers computes|first example'
    install_and_move shared
    unpack_deb shared

    say "using the shared library with its checkout gone"
    rm -rf "$root" "$build_dir"
    [[ $(ldd "$work/shared/bin/quern-llm") == *"libquern.so.${version%.*} => $work/shared/"* ]] ||
        fail "quern-llm does not load the library that was installed with it"
    check_programs "$work/shared" shared
    check_programs "$work/shared-deb/usr" shared
    check_find_package "$work/shared" fmt MPI nlohmann_json OpenCL spdlog ZLIB
    check_pkg_config "$work/shared"
}

has_program apt-get || skip "it makes a .deb, and this system has no apt"
install_packages "${audio_packages[@]}" ccache clang-19 dpkg-dev file git ninja-build
rm -rf "$work"
mkdir -p "$work"
cp -r "$root/tests/outside_app" "$work/app"
cp -r "$root/tests/fixtures/tiny-llama" "$work"

check_static_library
check_fetch_content
check_shared_library
rm -rf "$work"
say passed
