package main

import "crypto/tls"

// Reads the hellos, which travel in the clear (RFC 8446, 4.1.2, 4.1.3 and 4.2.8).
const (
	handshakeRecord                         = 22
	clientHello, serverHello                = 1, 2
	supportedGroups, preSharedKey, keyShare = 10, 41, 51
)

// Reading past the end of a cursor gives nothing, and never fails.
type cursor []byte

func (c *cursor) take(size int) cursor {
	if size > len(*c) {
		*c = nil
		return nil
	}
	part := (*c)[:size]
	*c = (*c)[size:]
	return part
}

func (c *cursor) number(size int) int {
	value := 0
	for _, each := range c.take(size) {
		value = value<<8 | int(each)
	}
	return value
}

func (c *cursor) vector(lengthSize int) cursor { return c.take(c.number(lengthSize)) }

// One side's hellos. After a HelloRetryRequest, the second one gives the shares.
type hellos struct {
	count, bytes, shareBytes int
	random                   []byte
	groups, shares           []tls.CurveID
	offersSession            bool
}

func readHellos(records cursor) hellos {
	var messages cursor
	for len(records) > 0 {
		kind := records.number(1)
		records.take(2)
		if content := records.vector(2); kind == handshakeRecord {
			messages = append(messages, content...)
		}
	}
	var h hellos
	for len(messages) > 0 {
		kind := messages.number(1)
		if body := messages.vector(3); len(body) > 0 && (kind == clientHello || kind == serverHello) {
			h.read(body, kind == clientHello)
		}
	}
	return h
}

func (h *hellos) read(body cursor, fromClient bool) {
	*h = hellos{count: h.count + 1, bytes: h.bytes + 4 + len(body)}
	body.take(2)
	h.random = body.take(32)
	body.vector(1)
	if fromClient {
		body.vector(2)
		body.vector(1)
	} else {
		body.take(3)
	}
	for extensions := body.vector(2); len(extensions) > 0; {
		kind := extensions.number(2)
		content := extensions.vector(2)
		switch kind {
		case preSharedKey:
			h.offersSession = true
		case supportedGroups:
			for groups := content.vector(2); len(groups) > 0; {
				h.groups = append(h.groups, tls.CurveID(groups.number(2)))
			}
		case keyShare:
			if fromClient {
				content = content.vector(2)
			}
			for len(content) > 0 {
				h.shares = append(h.shares, tls.CurveID(content.number(2)))
				h.shareBytes += len(content.vector(2))
			}
		}
	}
}
