# The probe and the primitive timer on the AWS-LC in $SRC/own: a source tree, or the folder that it was installed in.
prefix=$SRC/own
if [ -e "$prefix/CMakeLists.txt" ]; then
    sh -eu "$SRC/stages/aws-lc/library/compile.sh" "$prefix" /tmp/prefix
    prefix=/tmp/prefix
else
    [ -d "$prefix/lib" ] || ln -s "$prefix"/lib* "$prefix/lib"
    echo "compiled by the user" >"$prefix/flags"
fi
sh -eu "$SRC/stages/aws-lc/programs.sh" "$prefix" own
