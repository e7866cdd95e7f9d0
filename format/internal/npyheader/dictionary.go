package npyheader

import (
	"fmt"
	"strconv"
	"strings"

	"ndfs/format"
	"ndfs/format/internal/bounds"
)

// dictionary is the Python literal in a header, such as
//
//	{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }
type dictionary struct {
	descr        string
	fortranOrder bool
	shape        []int64
	comment      string // whatever follows the literal
}

func parseDictionary(text string) (dictionary, error) {
	var dict dictionary
	s := scanner{rest: text}
	seen := map[string]bool{}
	s.expect("{")
	s.items("}", func() {
		key := s.quoted()
		s.expect(":")
		seen[key] = true
		switch key {
		case "descr":
			dict.descr = s.descr()
		case "fortran_order":
			if dict.fortranOrder = s.accept("True"); !dict.fortranOrder {
				s.expect("False")
			}
		case "shape":
			dict.shape = s.shape()
		default:
			s.fail(bounds.Corruptf("the header has the unknown key %.40q", key))
		}
	})
	if len(seen) != 3 {
		s.fail(bounds.Corruptf("the header lacks one of descr, fortran_order and shape"))
	}
	dict.comment = s.rest
	return dict, s.err
}

// scanner consumes tokens. It keeps its first error.
type scanner struct {
	rest string
	err  error
}

func (s *scanner) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

func (s *scanner) unexpected(wanted string) {
	s.fail(bounds.Corruptf("in the header: expected %s, found %.20q", wanted, s.rest))
}

func (s *scanner) accept(token string) (found bool) {
	s.rest, found = strings.CutPrefix(strings.TrimLeft(s.rest, " \t\r\n"), token)
	return found
}

func (s *scanner) expect(token string) {
	if !s.accept(token) {
		s.unexpected(token)
	}
}

// items reads a list up to its closing bracket. A trailing comma is allowed.
func (s *scanner) items(closing string, item func()) {
	for s.err == nil && !s.accept(closing) {
		item()
		if !s.accept(",") {
			s.expect(closing)
			return
		}
	}
}

func (s *scanner) quoted() string {
	s.accept("u") // Python 2
	for _, quote := range []string{"'", `"`} {
		if s.accept(quote) {
			var text string
			text, s.rest, _ = strings.Cut(s.rest, quote)
			return text
		}
	}
	s.unexpected("a string")
	return ""
}

func (s *scanner) descr() string {
	if s.accept("[") || s.accept("(") {
		s.fail(fmt.Errorf("a structured array: %w", format.ErrUnsupported))
	}
	return s.quoted()
}

func (s *scanner) shape() []int64 {
	shape := []int64{}
	s.expect("(")
	s.items(")", func() {
		after := strings.TrimLeft(s.rest, "0123456789")
		length, err := strconv.ParseInt(s.rest[:len(s.rest)-len(after)], 10, 64)
		if err != nil {
			s.unexpected("a size")
		}
		s.rest = strings.TrimPrefix(after, "L") // Python 2
		shape = append(shape, length)
		s.fail(bounds.Limit(uint64(len(shape)), format.MaxRank, "axes (rank)"))
	})
	return shape
}
