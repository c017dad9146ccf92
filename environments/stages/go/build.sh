go vet
go build -ldflags=-s -o "$OUT/bin/pqlab-probe-go"
