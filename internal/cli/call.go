package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/wtfs-dev/wtfs/internal/api"
	"github.com/wtfs-dev/wtfs/internal/daemon"
)

// client returns the client of the repository's daemon.
func (a *app) client() (*api.Client, error) {
	if a.connection != nil {
		return a.connection, nil
	}
	c, err := daemon.Connect(a.dir, a.stdout, a.notices())
	if err != nil {
		return nil, err
	}
	if a.connection = c; !a.json && isTerminal(a.stderr) && os.Getenv("TERM") != "dumb" {
		a.meter = &meter{terminal: a.stderr.(*os.File)}
	}
	return c, os.Chdir("/") // or this process would keep a sandbox busy
}

// call makes a call that needs the daemon.
func call[Request, Result any](ctx context.Context, a *app, m api.Method[Request, Result], request Request) (result Result, err error) {
	c, err := a.client()
	if err != nil {
		return result, err
	}
	defer a.meter.start("working")()
	return m.Call(ctx, a.meter.watch(c), request)
}

// callIfUsed returns nothing in a repository where wtfs has never been used,
// and leaves no trace there.
func callIfUsed[Request, Result any](ctx context.Context, a *app, m api.Method[Request, Result], request Request) (result Result, err error) {
	if c, err := a.client(); err != nil || c.Unused() {
		return result, err
	}
	return call(ctx, a, m, request)
}

// callOn makes a call about an existing sandbox.
func callOn[Request, Result any](ctx context.Context, a *app, name string, m api.Method[Request, Result], request Request) (result Result, err error) {
	if c, err := a.client(); err != nil || c.Unused() {
		return result, cmp.Or(err, fmt.Errorf("there is no sandbox %q, nor any other in this repository; make one with 'wtfs new'", name))
	}
	return call(ctx, a, m, request)
}
