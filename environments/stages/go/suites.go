package main

import (
	_ "unsafe" // for linkname
)

// crypto/tls has no setting for TLS 1.3's cipher suites, but keeps these two lists open to linkname. Without them, the
// suite would depend on the CPU, and differ from the other stacks' on one that lacks AES instructions.

//go:linkname suitesWithAES crypto/tls.defaultCipherSuitesTLS13
var suitesWithAES []uint16

//go:linkname suitesWithoutAES crypto/tls.defaultCipherSuitesTLS13NoAES
var suitesWithoutAES []uint16

var librarySuites = suitesWithAES

// holdTo sets the suites of whatever handshake runs next.
func holdTo(suites []uint16) { suitesWithAES, suitesWithoutAES = suites, suites }
