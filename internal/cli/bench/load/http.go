package load

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"time"
)

const (
	// readBufferSize takes the answer to a batch of 100 in one read.
	readBufferSize = 32 << 10
	// maxAnswerSize keeps a bad Content-Length from exhausting memory.
	maxAnswerSize = 16 << 20
)

// An httpClient speaks just enough HTTP/1.1 to POST over one connection. A
// general client would cost as much as the server being measured.
type httpClient struct {
	conn       net.Conn
	reader     *bufio.Reader
	host       string
	token      string // or ""
	pathPrefix string
	timeout    time.Duration // of a request, or 0
	request    []byte
	answer     []byte
}

func newHTTPClient(conn net.Conn, host string) *httpClient {
	return &httpClient{conn: conn, reader: bufio.NewReaderSize(conn, readBufferSize), host: host}
}

// post returns the body of a 200 answer, which is valid until the next call.
func (c *httpClient) post(path string, body []byte) ([]byte, error) {
	answer, err := c.exchange(path, body)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.host, err)
	}
	return answer, nil
}

func (c *httpClient) exchange(path string, body []byte) ([]byte, error) {
	if c.timeout > 0 {
		if err := c.conn.SetDeadline(time.Now().Add(c.timeout)); err != nil {
			return nil, err
		}
	}
	b := c.request[:0]
	b = append(b, "POST "...)
	b = append(append(b, c.pathPrefix...), path...)
	b = append(b, " HTTP/1.1\r\nHost: "...)
	b = append(b, c.host...)
	if c.token != "" {
		b = append(append(b, "\r\nAuthorization: Bearer "...), c.token...)
	}
	b = append(b, "\r\nContent-Type: application/json\r\nContent-Length: "...)
	b = strconv.AppendInt(b, int64(len(body)), 10)
	b = append(b, "\r\n\r\n"...)
	b = append(b, body...)
	c.request = b
	if _, err := c.conn.Write(b); err != nil {
		return nil, err
	}

	status, err := c.readStatus()
	if err != nil {
		return nil, err
	}
	length, err := c.readContentLength()
	if err != nil {
		return nil, fmt.Errorf("status %d: %w", status, err)
	}
	c.answer = slices.Grow(c.answer[:0], length)[:length]
	if _, err := io.ReadFull(c.reader, c.answer); err != nil {
		return nil, fmt.Errorf("read the answer's body: %w", err)
	}
	if status != 200 {
		if refusal := refusalAt(c.answer); refusal != nil {
			return nil, refusal
		}
		return nil, fmt.Errorf("status %d: %.300s", status, c.answer)
	}
	return c.answer, nil
}

func (c *httpClient) readStatus() (int, error) {
	line, err := c.reader.ReadSlice('\n')
	if err != nil {
		return 0, fmt.Errorf("read the answer: %w", err)
	}
	rest, isHTTP := bytes.CutPrefix(line, []byte("HTTP/1.1 "))
	status, ok := leadingNumber(rest, 599)
	if !isHTTP || !ok {
		return 0, fmt.Errorf("bad status line %.100q", line)
	}
	return status, nil
}

// readContentLength consumes all the headers.
func (c *httpClient) readContentLength() (int, error) {
	const header = "Content-Length:"
	length, found := 0, false
	for {
		line, err := c.reader.ReadSlice('\n')
		if err != nil {
			return 0, fmt.Errorf("read the answer's headers: %w", err)
		}
		if len(line) <= len("\r\n") {
			break
		}
		if len(line) > len(header) && bytes.EqualFold(line[:len(header)], []byte(header)) {
			length, found = leadingNumber(bytes.TrimSpace(line[len(header):]), maxAnswerSize)
		}
	}
	if !found {
		return 0, errors.New("the answer has no usable Content-Length")
	}
	return length, nil
}

// leadingNumber parses the digits that b starts with. It fails if there are
// none or if they exceed limit.
func leadingNumber(b []byte, limit int) (n int, ok bool) {
	for _, digit := range b {
		if digit < '0' || digit > '9' {
			break
		}
		n = n*10 + int(digit-'0')
		if n > limit {
			return 0, false
		}
		ok = true
	}
	return n, ok
}
