// Package link_test measures cold loads from S3 against the limits of the link, and against other programs.
package link_test

import (
	"testing"

	"ndfs/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

const (
	mib = 1 << 20
	gib = 1 << 30
)
