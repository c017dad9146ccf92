package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// On one core, a collection would stop whichever handshake it met. So it runs when none is under way, as often as Go
// itself would run it on a small heap.
const (
	collectEveryBytes = 4 << 20
	backlogBytes      = 256 << 20 // from here on it runs even while connections are open
)

type collector struct {
	allocated []metrics.Sample
	lastBytes uint64
	spent     int64 // CPU time of the process in collections
}

func newCollector() *collector {
	debug.SetGCPercent(-1)
	c := &collector{allocated: []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}}
	// The kernel maps a page when it is first written. A program that has run for a while has that behind it.
	heap := make([]byte, 2*collectEveryBytes)
	for i := range heap {
		heap[i] = 1
	}
	runtime.KeepAlive(heap)
	runtime.GC()
	c.lastBytes = c.allocatedBytes()
	return c
}

func (c *collector) allocatedBytes() uint64 {
	metrics.Read(c.allocated)
	return c.allocated[0].Value.Uint64()
}

// offer collects if it is time to. `idle` says that no timer is running.
func (c *collector) offer(idle bool) {
	allocated := c.allocatedBytes()
	if garbage := allocated - c.lastBytes; garbage < collectEveryBytes || (!idle && garbage < backlogBytes) {
		return
	}
	before := clock(clockProcess)
	runtime.GC()
	c.spent += clock(clockProcess) - before
	c.lastBytes = allocated
}
