package web_test

import (
	"testing"

	"ndfs/internal/testkit"
)

func TestLoadIntoModelsOfTransformers(t *testing.T) {
	s, dir := startGPT2(t)
	testkit.Contains(t, newUser(t, s.Env()).python("load_into.py", gpt2URL, dir, t.TempDir()), "4 models have equal logits")
}
