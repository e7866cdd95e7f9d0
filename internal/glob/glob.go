// Package glob matches the names of tensors against patterns, by the rules of Python's
// fnmatchcase. A name is no path, so "*" and "?" match "." and "/" too.
package glob

import (
	"fmt"
	"regexp"
	"strings"
)

// token is a set, such as [a-z] or [!0], or else one character.
var token = regexp.MustCompile(`(?s)\[(!.|[^!])[^\]]*\]|.`)

// Compile returns an expression that matches whole names. A "[" that opens no set stands
// for itself.
func Compile(pattern string) (*regexp.Regexp, error) {
	compiled, err := regexp.Compile(`(?s)^` + token.ReplaceAllStringFunc(strings.ToValidUTF8(pattern, "?"), translate) + `$`)
	if err != nil {
		return nil, fmt.Errorf("%q is not a pattern such as 'layers.[0-3].*': %w", pattern, err)
	}
	return compiled, nil
}

func translate(token string) string {
	switch {
	case token == "*":
		return ".*"
	case token == "?":
		return "."
	case strings.HasPrefix(token, "[!"):
		return "[^" + regexp.QuoteMeta(token[2:len(token)-1]) + "]"
	case len(token) > 1 && token[0] == '[':
		return "[" + regexp.QuoteMeta(token[1:len(token)-1]) + "]"
	}
	return regexp.QuoteMeta(token)
}
