// Package manual checks the README and the pages under docs against the product.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ndfs/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

func inRoot(names ...string) string {
	return filepath.Join(append([]string{testkit.Root()}, names...)...)
}

// example returns the README's last block of code in a language.
func example(t *testing.T, language string) string {
	parts := strings.Split(string(testkit.ReadFile(t, inRoot("README.md"))), "```"+language+"\n")
	if len(parts) == 1 {
		t.Fatalf("the README has no %s example", language)
	}
	block, _, _ := strings.Cut(parts[len(parts)-1], "```")
	return block
}

func TestTheDemoPrintsTheTerminalExample(t *testing.T) {
	demo := testkit.Command(t, inRoot("scripts/demo.sh"))
	demo.Env = append(os.Environ(), "NDFS_BINARY="+testkit.Binary())
	if got, want := testkit.Output(t, demo), example(t, "console"); got != want {
		t.Errorf("the demo prints:\n%s\nand the README shows:\n%s", got, want)
	}
}

func TestThePythonExample(t *testing.T) {
	source := t.TempDir()
	testkit.WriteFile(t, filepath.Join(source, "tiny.params"), []byte(testkit.Output(t, testkit.Command(t, inRoot("scripts/tiny-checkpoint.sh")))))
	m := testkit.Mount(t, source)
	script := example(t, "python") + `print(bias.tolist(), weights["arg:fc_weight"][0].tolist(), shared["arg:fc_bias"].tolist())`
	python := testkit.Command(t, testkit.Tool(t, "conda/bin/python"), "-c", script)
	python.Dir, python.Env = filepath.Dir(m.Dir), append(os.Environ(), "PYTHONPATH="+inRoot("python"))
	testkit.Contains(t, testkit.Output(t, python), "[1.0, -1.0] [0.5, -1.5, 2.0] [1.0, -1.0]")
}

func pages(t *testing.T) []string {
	found, err := filepath.Glob(inRoot("docs/*.md"))
	testkit.Must(t, err)
	return append(found, inRoot("README.md"))
}

func TestEveryCommandAndFlagIsInTheManual(t *testing.T) {
	var manual string
	for _, page := range pages(t) {
		manual += string(testkit.ReadFile(t, page))
	}
	_, listed, _ := strings.Cut(testkit.Run(t, "--help"), "Available Commands:")
	for _, command := range regexp.MustCompile(`(?m)^  ([a-z]+) `).FindAllStringSubmatch(listed, -1) {
		if command[1] == "help" || command[1] == "completion" {
			continue
		}
		_, flags, _ := strings.Cut(testkit.Run(t, command[1], "--help"), "Flags:")
		// A flag with a letter of its own may be described by that.
		for _, wanted := range append(regexp.MustCompile(`(?m)^      (--[a-z-]+)`).FindAllString(flags, -1), "ndfs "+command[1]) {
			if !strings.Contains(manual, strings.TrimSpace(wanted)) {
				t.Errorf("%s: %s is not in the manual", command[1], strings.TrimSpace(wanted))
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	unlinkable := regexp.MustCompile(`[^a-z0-9 -]`)
	for _, page := range pages(t) {
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(string(testkit.ReadFile(t, page)), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			found := link[2] == ""
			for line := range strings.Lines(string(testkit.ReadFile(t, target))) {
				anchor := strings.ReplaceAll(strings.TrimSpace(unlinkable.ReplaceAllString(strings.ToLower(line), "")), " ", "-")
				found = found || strings.HasPrefix(line, "#") && anchor == link[2]
			}
			if !found {
				t.Errorf("%s: %s leads to no heading", page, link[0])
			}
		}
	}
}
