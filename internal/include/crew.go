package include

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// A crew shares a recursive walk among the CPUs, whatever the tree's shape, and
// stops it at the first error.
type crew struct {
	spare   atomic.Int32
	stopped atomic.Pointer[error]
}

// together runs a walk, which also stops when ctx ends.
func together(ctx context.Context, walk func(*crew)) error {
	c := new(crew)
	c.spare.Store(int32(min(2*runtime.GOMAXPROCS(0), 16))) // some will be waiting for others
	defer context.AfterFunc(ctx, func() { c.fail(ctx.Err()) })()
	walk(c)
	if err := c.stopped.Load(); err != nil {
		return *err
	}
	return nil
}

// fail stops the walk unless err is nil, and reports whether it has.
func (c *crew) fail(err error) bool {
	if err == nil {
		return false
	}
	first := err // only this copy escapes to the heap
	c.stopped.CompareAndSwap(nil, &first)
	return true
}

// each calls do for 0 to n-1, with help if any is to spare.
func (c *crew) each(n int, do func(i int)) {
	var next atomic.Int64
	var helpers sync.WaitGroup
	var work func()
	work = func() {
		for i := int(next.Add(1) - 1); i < n && c.stopped.Load() == nil; i = int(next.Add(1) - 1) {
			if spare := c.spare.Load(); spare > 0 && i+1 < n && c.spare.CompareAndSwap(spare, spare-1) {
				helpers.Go(func() {
					defer c.spare.Add(1)
					work()
				})
			}
			do(i)
		}
	}
	work()
	helpers.Wait()
}
