package retry

import "context"

// FromMemory tells the wrapper that a Stat or a List makes no request outside its steps.
// The call itself then sends no event, since it shows nothing about the store.
func FromMemory(ctx context.Context) {
	if s, ok := ctx.Value(scopeKey{}).(scope); ok && s.attempt != nil {
		s.attempt.delegated = true
	}
}
