package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/term"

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
	_, err := fmt.Println(text.Escape(fmt.Sprintf(format, args...)))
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
		fmt.Fprintln(os.Stderr, "ndfs:", line)
	}
}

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
