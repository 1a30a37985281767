package api

import (
	"context"
	"errors"
)

// DiffHead returns the first limit bytes of a patch, and whether there is more.
// It hangs up there, so the rest is never made.
func DiffHead(ctx context.Context, c *Client, request DiffRequest, limit int) (patch string, more bool, err error) {
	var head []byte
	enough, limited := errors.New("enough"), *c
	limited.Output = writerFunc(func(p []byte) error {
		if head = append(head, p...); len(head) > limit {
			return enough
		}
		return nil
	})
	if _, err = Diff.Call(ctx, &limited, request); errors.Is(err, enough) {
		return string(head[:limit]), true, nil
	}
	return string(head), false, err
}
