// Package local is the store of this machine's own files.
package local

// Store is the local file system.
type Store struct{}
