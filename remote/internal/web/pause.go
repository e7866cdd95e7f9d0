package web

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"time"
)

// maxPause is a little more than the Hub's window. A server that wants longer says so again.
const maxPause = 310 * time.Second

// pauses holds the hosts that have asked to be left alone for a time. Until then a request
// fails without being sent, so neither retries nor other readers use up a ration.
type pauses struct{ byHost sync.Map }

type pause struct {
	until time.Time
	cause error
}

func (p *pauses) check(host string) error {
	if value, ok := p.byHost.Load(host); ok {
		if paused := value.(pause); time.Now().Before(paused.until) {
			left := time.Until(paused.until).Truncate(time.Second) + time.Second
			return fmt.Errorf("%w; the server wants no request for another %v, and a longer --timeout would wait", paused.cause, left)
		}
	}
	return nil
}

func (p *pauses) note(reply *http.Response, cause error) {
	isBusy := reply.StatusCode == http.StatusTooManyRequests || reply.StatusCode == http.StatusServiceUnavailable
	if wait := min(pauseOf(reply), maxPause); isBusy && wait > 0 {
		p.byHost.Store(reply.Request.URL.Host, pause{time.Now().Add(wait), cause})
	}
}

// usedUp matches a RateLimit header with no requests left, and gives the seconds until there are.
var usedUp = regexp.MustCompile(`;\s*r=0\s*;\s*t=(\d+)`)

func pauseOf(reply *http.Response) time.Duration {
	seconds := func(digits string) time.Duration {
		n, _ := strconv.ParseUint(digits, 10, 16) // 0 if malformed, and the largest if too large
		return time.Duration(n) * time.Second
	}
	if match := usedUp.FindStringSubmatch(reply.Header.Get("RateLimit")); match != nil {
		return seconds(match[1]) + time.Second
	}
	after := reply.Header.Get("Retry-After")
	if when, err := http.ParseTime(after); err == nil {
		return when.Sub(DateOf(reply.Header))
	}
	if wait := seconds(after); wait > 0 || reply.StatusCode != http.StatusTooManyRequests {
		return wait
	}
	return time.Second
}

// DateOf returns the time of a reply in whole seconds, by the server's clock if it tells.
func DateOf(header http.Header) time.Time {
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		return date
	}
	return time.Now().Truncate(time.Second)
}
