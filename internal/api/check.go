package api

// Check compares the journal, the contents and git's entries with each other.
var Check = Method[CheckRequest, Checked]{Name: "fsck"}

// A CheckRequest asks for a check.
type CheckRequest struct{ Repair bool }

// Checked is the result of a check.
type Checked struct {
	Sandboxes int     `json:"sandboxes"`
	Faults    []Fault `json:"faults"`
	// Kept is the directory that has what a repair took out of use.
	Kept string `json:"kept,omitempty"`
}

// A Fault is something that a check has found wrong.
type Fault struct {
	Sandbox  string `json:"sandbox,omitempty"`
	What     string `json:"what"`
	Repaired bool   `json:"repaired"`
	Harmless bool   `json:"harmless"` // it only takes space
}
