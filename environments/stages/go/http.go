package main

import (
	"fmt"
	"strconv"
	"strings"
)

const longestHead = 4096

func httpRequest(path, host string) []byte {
	if host == "" {
		host = "pqlab"
	} else if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", path, host)
}

type response struct {
	requested, firstByte, lastByte int64
	bytes                          int
	start                          []byte
}

func (s *response) take(data []byte) {
	s.lastByte = now()
	if s.bytes == 0 {
		s.firstByte = s.lastByte
	}
	s.bytes += len(data)
	s.start = append(s.start, data[:min(len(data), longestHead-len(s.start))]...)
}

func (s *response) report(r record, started int64) {
	r["request_ns"], r["first_byte_ns"], r["last_byte_ns"] = s.requested-started, s.firstByte-started, s.lastByte-started
	r["response_bytes"] = s.bytes
	head, _, whole := strings.Cut(string(s.start), "\r\n\r\n")
	var minor, status int
	if _, err := fmt.Sscanf(head, "HTTP/1.%d %d", &minor, &status); err != nil || !whole {
		return
	}
	r["http_status"], r["body_bytes"] = status, s.bytes-len(head)-len("\r\n\r\n")
	for line := range strings.Lines(strings.ToLower(head)) {
		if value, found := strings.CutPrefix(line, "content-length:"); found {
			r["content_length"], _ = strconv.Atoi(strings.TrimSpace(value))
		}
	}
}
