package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
)

const slowDown = `<Error><Code>SlowDown</Code><Message>Injected by the proxy</Message></Error>`

// IsObjectRead is true of a path-style GET of an object's bytes. It suits Faults.Only.
func IsObjectRead(r *http.Request) bool {
	_, key, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return r.Method == http.MethodGet && key != "" && !r.URL.Query().Has("uploadId")
}

func (p *Proxy) serveHTTP(client, server *net.TCPConn) {
	requests, replies := bufio.NewReader(client), bufio.NewReader(server)
	for {
		request, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		x := p.begin(client, server, IsObjectRead(request))
		if x.Only != nil && !x.Only(request) {
			x.Faults = Faults{Bandwidth: x.Bandwidth}
		}
		if !x.answer(request, replies) {
			return
		}
	}
}

// answer serves one request, and says whether the connection can serve another.
func (x *exchange) answer(request *http.Request, replies *bufio.Reader) bool {
	p := x.proxy
	if request.Header.Get("Expect") != "" {
		request.Header.Del("Expect")
		fmt.Fprint(x.client, "HTTP/1.1 100 Continue\r\n\r\n")
	}
	if x.StallReply {
		x.stall()
		return false
	}
	if p.due(&p.turns.refuse, x.RefuseEvery) {
		p.add(&p.counts.Refused, 1)
		_, err := io.Copy(io.Discard, request.Body)
		refusal := http.Response{
			ProtoMajor: 1, ProtoMinor: 1, StatusCode: http.StatusServiceUnavailable, Request: request,
			ContentLength: int64(len(slowDown)), Body: io.NopCloser(strings.NewReader(slowDown)),
		}
		return err == nil && refusal.Write(x.client) == nil
	}
	// A server may refuse an upload before it has taken all of it.
	sendErr := request.Write(&upload{exchange: x})
	if sendErr != nil {
		_ = x.server.CloseWrite() // or it would wait for the rest
	}
	reply, err := http.ReadResponse(replies, request) //nolint:bodyclose // read from the socket beneath it
	if err != nil {
		return false
	}
	if p.due(&p.turns.lose, x.LoseEvery) {
		p.add(&p.counts.Lost, 1)
		return false
	}
	return x.forward(reply, replies) && sendErr == nil && !reply.Close
}

func (x *exchange) forward(reply *http.Response, replies *bufio.Reader) bool {
	x.object = x.object && reply.StatusCode < http.StatusMultipleChoices
	length := reply.ContentLength
	var early []byte // the part of the body that has left the socket
	switch {
	case reply.Request.Method == http.MethodHead:
		length = 0
	case length < 0:
		var err error
		if early, err = io.ReadAll(reply.Body); err != nil {
			return false
		}
		length = int64(len(early))
		reply.Header.Set("Content-Length", fmt.Sprint(length))
	default:
		early, _ = replies.Peek(int(min(length, int64(replies.Buffered()))))
		_, _ = replies.Discard(len(early)) // neither fails within what is buffered
	}
	if reply.Close {
		reply.Header.Set("Connection", "close")
	}
	head := bytes.NewBufferString("HTTP/1.1 " + reply.Status + "\r\n")
	_ = reply.Header.Write(head) // a buffer takes all
	if _, err := x.client.Write(append(head.Bytes(), "\r\n"...)); err != nil || length == 0 {
		return err == nil
	}
	buffered := bytes.NewBuffer(early)
	send := func(n int64) bool {
		first := min(n, int64(buffered.Len()))
		return x.relay(buffered, first) == nil && x.relay(x.server, n-first) == nil
	}
	if !x.StallBody && x.CutEvery == 0 {
		return send(length)
	}
	return send(length/2) && !x.breakBody() && send(length-length/2)
}
