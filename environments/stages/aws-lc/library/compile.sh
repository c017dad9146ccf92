# compile.sh SOURCE PREFIX: AWS-LC's static libraries, as its own release build makes them. Needs aws-lc/tools.
# The unpacked g++ finds the rest of the compiler in the toolbox.
gcc_folder=gcc/$(gcc -dumpmachine)/$(gcc -dumpversion)
export CXXFLAGS="-B/usr/lib/$gcc_folder -B/usr/libexec/$gcc_folder -idirafter /usr/lib/$gcc_folder/include"
cmake -S "$1" -B /tmp/build -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_INSTALL_PREFIX="$2" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_C_COMPILER=/usr/bin/gcc \
    -DBUILD_LIBSSL=ON -DBUILD_TESTING=OFF -DBUILD_TOOL=OFF -DDISABLE_GO=ON -DDISABLE_PERL=ON
nice cmake --build /tmp/build --parallel "$(nproc)"
cmake --install /tmp/build >/dev/null
cp "$1/LICENSE" "$2"
echo "gcc $(gcc -dumpfullversion) -O3 -DNDEBUG (CMake's Release), static, with assembly, not FIPS" >"$2/flags"
