# The probe and the primitive timer on the OpenSSL in $SRC/own: a source tree, or the folder that it was installed in.
prefix=$SRC/own
if [ -e "$prefix/Configure" ]; then
    tools=$STAGES/own/tools/usr
    triple=$(gcc -print-multiarch)
    PERL5LIB=$(echo "$tools"/share/perl/*.*.* "$tools/lib/$triple"/perl/*.*.* | tr ' ' :)
    export PERL5LIB CPATH="$tools/include"
    cd "$prefix"
    # Debian's choices, as far as they bear on speed. zstd is opened at run time, as the toolbox has only that half of it.
    perl Configure --prefix=/tmp/prefix --libdir=lib --openssldir=/usr/lib/ssl shared no-tests no-apps no-docs no-legacy \
        zlib enable-zstd-dynamic enable-ec_nistp_64_gcc_128 -O2 -fstack-protector-strong -D_FORTIFY_SOURCE=2
    make clean
    nice make -j"$(nproc)" install_dev
    prefix=/tmp/prefix
fi

mkdir -p "$OUT/bin" "$OUT/lib"
for library in libssl libcrypto; do
    found=$(find "$prefix"/lib*/ -maxdepth 1 -name $library.so | head -n 1)
    name=$(readelf -d "$found" | sed -n 's/.*soname: \[\(.*\)\]/\1/p')
    cp -L "$found" "$OUT/lib/$name"
    ln -s "$name" "$OUT/lib/$library.so"
done

# An RPATH, unlike a RUNPATH, also holds for what the libraries load, and comes before LD_LIBRARY_PATH.
compile() {
    # shellcheck disable=SC2016
    gcc -std=gnu17 -O2 -D_GNU_SOURCE -Wall -Wextra -Wshadow -Werror -isystem "$prefix/include" -L"$OUT/lib" \
        -Wl,--disable-new-dtags,-rpath,'$ORIGIN/../lib' "$@"
}
cd "$SRC"
compile -o "$OUT/bin/pqlab-probe-own" probe/*.c -lssl -lcrypto
compile -o "$OUT/bin/pqlab-primitive-own" primitive/*.c -I/opt/liboqs/include -L/opt/liboqs/lib -Wl,-z,now -loqs -lcrypto

# Nothing may be measured on the toolbox's OpenSSL under this build's name.
for program in "$OUT"/bin/*; do
    if ldd "$program" | grep -E 'lib(ssl|crypto)\.so' | grep -v "=> $OUT/" | grep -F -e "$name" -e "libssl"; then
        echo "The program would not load your libraries."
        exit 1
    fi
done
"$OUT/bin/pqlab-probe-own" about >/dev/null
