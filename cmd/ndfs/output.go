package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/term"

	"ndfs/internal/stores"
	"ndfs/internal/text"
)

func printJSON(value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := os.Stdout.Write(text.EscapeJSON(encoded.Bytes()))
	return err
}

// printLine writes one line of results. Its arguments may be any text of the user's.
func printLine(format string, args ...any) error {
	_, err := fmt.Println(withoutQueries(text.Escape(fmt.Sprintf(format, args...))))
	return err
}

// printLines writes lines that have been escaped.
func printLines(lines []string) error {
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}

// report writes an error to standard error.
func report(err error) {
	for _, line := range text.ErrorLines(withURLHint(err)) {
		fmt.Fprintln(os.Stderr, "ndfs:", withoutQueries(line))
	}
}

// withoutQueries removes the query of each URL among the arguments from an escaped line.
// It may be a credential, and any message may name a PATH, or a place within one.
func withoutQueries(line string) string {
	for _, query := range givenQueries() {
		line = strings.ReplaceAll(line, query, "")
	}
	return line
}

// givenQueries puts the longest first, since one may begin with another.
var givenQueries = sync.OnceValue(func() (queries []string) {
	for _, arg := range os.Args[1:] {
		if query := arg[len(stores.WithoutQuery(arg)):]; len(query) > 1 {
			queries = append(queries, text.Escape(query))
		}
	}
	slices.SortFunc(queries, func(a, b string) int { return len(b) - len(a) })
	return queries
})

// reportLosses tells what the copy of a PATH lacks.
func reportLosses(path string, losses []string) {
	for _, loss := range losses {
		report(fmt.Errorf("%s: %s", path, loss))
	}
}

// The width of a page that is not a terminal, and the least that is worth fitting to.
const defaultColumns, minColumns = 120, 20

// stdoutPage returns the room on standard output.
func stdoutPage() text.Page {
	if width, _, err := term.GetSize(int(os.Stdout.Fd())); err == nil && width >= minColumns {
		return text.Page{Width: width, Strict: true}
	}
	if width, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && width >= minColumns {
		return text.Page{Width: width}
	}
	return text.Page{Width: defaultColumns}
}
