#!/usr/bin/env bash
# Builds the GNU tools for Blackfin and C6000 from Debian's source packages, under /usr/src.
# `./dev toolchains` installs those and runs this. A stage that has finished is not run again.
#
#   toolchains.sh PREFIX    the programs go in PREFIX/bin; JOBS limits the parallel jobs
set -euo pipefail

prefix=$1
work=$prefix/work
jobs=${JOBS:-$(getconf _NPROCESSORS_ONLN)}
mkdir -p "$prefix/stamps"
exec 9>"$prefix/lock"
flock 9

export PATH="$prefix/bin:$PATH"
unset MAKEFLAGS CC CXX CPPFLAGS LDFLAGS

build() {
    make -j"$jobs" MAKEINFO=true "$@"
}

# unpack NAME ARCHIVE [tar's options]
unpack() {
    [[ -e $work/$1.unpacked ]] && return
    rm -rf "${work:?}/$1"
    mkdir -p "$work/$1"
    tar -xf "$2" -C "$work/$1" --strip-components=1 "${@:3}"
    touch "$work/$1.unpacked"
}

# configure NAME TARGET [options]. These tools do little work, so a quick build beats a quick tool.
configure() {
    "$work/$1/configure" --target="$2" --prefix="$prefix" --disable-nls --disable-werror \
        --disable-multilib --disable-dependency-tracking MAKEINFO=true \
        CFLAGS=-O0 CXXFLAGS=-O0 "${@:3}"
}

binutils() {
    unpack binutils /usr/src/binutils/binutils-*.tar.xz
    configure binutils "$1" --with-system-zlib --without-zstd --without-debuginfod \
        --disable-gprofng --disable-libctf
    build all-gas all-ld all-binutils
    build install-gas install-ld install-binutils
}

stage_bfin-binutils() {
    binutils bfin-elf
}

stage_tic6x-binutils() {
    binutils tic6x-elf
}

stage_bfin-gcc() {
    rm -f "$work/gcc.unpacked"
    # The build runs GCC's self-tests, whose files are the only part of the test suite it needs.
    unpack gcc /usr/src/gcc-12/gcc-12*-dfsg.tar.xz --exclude='*/gcc/testsuite/[!s]*' \
        --exclude='*/libgo' --exclude='*/libphobos' --exclude='*/libstdc++-v3' --exclude='*/gcc/ada'
    # Debian's archive lacks the manuals, and this patch lets it build without them.
    patch -d "$work/gcc" -p2 </usr/src/gcc-12/debian/patches/gcc-gfdl-build.diff
    configure gcc bfin-elf --enable-languages=c --with-newlib --without-headers \
        --with-system-zlib --without-zstd --without-isl --disable-lto --disable-plugin \
        --disable-analyzer --disable-gcov --disable-shared --disable-threads \
        CFLAGS_FOR_TARGET='-O2 -g -ffunction-sections'
    build all-gcc
    build all-target-libgcc
    build install-gcc install-target-libgcc
}

stage_bfin-newlib() {
    unpack newlib /usr/src/newlib/newlib-*.tar.xz
    configure newlib bfin-elf --enable-newlib-io-long-long --enable-newlib-io-c99-formats \
        CFLAGS_FOR_TARGET='-O2 -g -ffunction-sections -fdata-sections'
    build all-target-newlib # libgloss includes newlib's headers
    build all-target-libgloss
    build -j1 install-target-newlib install-target-libgloss
}

stage_bfin-run() {
    unpack gdb /usr/src/gdb.tar.xz --exclude='*/testsuite/gdb.*'
    # The trace goes to stderr, and would cost a system call for each line.
    sed -i 's/^  myname = lbasename/  setvbuf (stderr, NULL, _IOFBF, 1 << 16);\n&/' "$work/gdb/sim/common/nrun.c"
    configure gdb bfin-elf --with-system-zlib --without-zstd --disable-gdb --disable-gdbserver \
        --disable-libctf --enable-sim
    build all-bfd all-opcodes all-libiberty
    build all-sim CFLAGS=-O2
    build install-sim
}

for stage in bfin-binutils bfin-gcc bfin-newlib bfin-run tic6x-binutils; do
    [[ -e $prefix/stamps/$stage ]] && continue
    echo "dev: building $stage in $prefix"
    rm -rf "${work:?}/$stage"
    mkdir -p "$work/$stage"
    # A job of its own, because a command that `if` or `||` tests runs without `set -e`.
    (
        cd "$work/$stage"
        "stage_$stage"
    ) >"$prefix/$stage.log" 2>&1 &
    if ! wait $!; then
        tail -n 40 "$prefix/$stage.log" >&2
        echo "dev: $stage did not build. Its whole log is $prefix/$stage.log" >&2
        exit 1
    fi
    touch "$prefix/stamps/$stage"
    rm -rf "${work:?}/$stage"
done
rm -rf "$work"
