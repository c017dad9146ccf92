# Go, with a cache in which what the peer imports is already compiled and vetted.
mkdir "$OUT/bin"
cat >"$OUT/bin/go" <<END
#!/bin/sh
export GOROOT="$OUT/usr/lib/go-1.27" GOCACHE="$OUT/cache" GOTOOLCHAIN=local GOPROXY=off GOFLAGS=-trimpath CGO_ENABLED=0
exec "\$GOROOT/bin/go" "\$@"
END
chmod +x "$OUT/bin/go"
rm -rf "$OUT/usr/share/go-1.27/test" "$OUT/usr/share/go-1.27/src/cmd/compile" "$OUT/usr/share/go-1.27/src/cmd/vendor"
find "$OUT/usr/share/go-1.27/src" \( -name testdata -o -name '*_test.go' \) -prune -exec rm -rf {} +

mkdir /tmp/warm
cd /tmp/warm
go mod init warm
printf 'package main\nimport (_ "crypto/tls"; _ "encoding/json"; _ "os/signal"; _ "runtime/debug")\nfunc main() {}\n' >main.go
go build -v
go vet
