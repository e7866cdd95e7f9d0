package torch

import (
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"strings"

	"ndfs/format/internal/pickle"
)

// appendJSON appends a plain value. A value that JSON cannot hold becomes a
// string. Examples are NaN, a class, and a type such as torch.float16.
func appendJSON(out []byte, plain pickle.Value) []byte {
	switch plain := plain.(type) {
	case nil:
		return append(out, "null"...)
	case bool:
		return strconv.AppendBool(out, plain)
	case int64, *big.Int:
		return append(out, keyText(plain)...)
	case float64:
		if !math.IsNaN(plain) && !math.IsInf(plain, 0) {
			return append(out, floatText(plain)...)
		}
	}
	quoted, _ := json.Marshal(keyText(plain)) // a string cannot fail
	return append(out, quoted...)
}

// keyText returns the text of a value that is neither a call nor a tuple.
func keyText(key pickle.Value) string {
	switch key := key.(type) {
	case nil:
		return "None"
	case bool:
		if key {
			return "True"
		}
		return "False"
	case int64:
		return strconv.FormatInt(key, 10)
	case *big.Int:
		return key.String()
	case float64:
		return floatText(key)
	case string:
		return key
	case pickle.Bytes:
		return string(key)
	case pickle.Global:
		return key.String()
	case skip:
		return "<" + key.reason + ">"
	case *object:
		return "<an instance of " + key.class + ">"
	}
	return "<object>"
}

// floatText formats a float. It adds ".0" to a whole number, so that Python reads
// it back as a float.
func floatText(x float64) string {
	if math.IsInf(x, 0) || math.IsNaN(x) {
		return strings.ToLower(strings.TrimPrefix(strconv.FormatFloat(x, 'g', -1, 64), "+"))
	}
	text, _ := json.Marshal(x) // finite, so it cannot fail
	if !strings.ContainsAny(string(text), ".e") {
		return string(text) + ".0"
	}
	return string(text)
}
