package testkit

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
)

// ProcessBytes returns a figure of /proc/PID/status, such as RssAnon.
func ProcessBytes(t testing.TB, pid int, field string) int64 {
	t.Helper()
	sizes, err := ProcBytes(fmt.Sprintf("/proc/%d/status", pid), field)
	Must(t, err)
	return sizes[0]
}

// ProcBytes returns figures of a file that gives them in kB, such as /proc/meminfo.
func ProcBytes(path string, fields ...string) ([]int64, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	sizes := make([]int64, len(fields))
	for i, field := range fields {
		_, rest, _ := strings.Cut("\n"+string(text), "\n"+field+":")
		digits, _, _ := strings.Cut(rest, "kB")
		kib, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%s has no size for %s", path, field)
		}
		sizes[i] = kib << 10
	}
	return sizes, nil
}
