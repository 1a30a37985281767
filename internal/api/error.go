package api

import (
	"errors"
	"fmt"
)

// A Code is the kind of a failure. Its value is the exit status.
type Code int

// The codes.
const (
	Failed  Code = 1
	Usage   Code = 2
	Refused Code = 3 // in order to protect work or isolation
)

func (c Code) String() string {
	return map[Code]string{Failed: "failed", Usage: "usage", Refused: "refused"}[c]
}

// An Error is a failure with its code.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error of code c.
func (c Code) Errorf(format string, args ...any) error {
	return &Error{c, fmt.Sprintf(format, args...)}
}

// CodeOf returns the code of the first Error in err, or Failed.
func CodeOf(err error) Code {
	if e := new(Error); errors.As(err, &e) {
		return e.Code
	}
	return Failed
}
