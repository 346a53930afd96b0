// Package routers adapts the middleware of idemhttp.NewMiddleware to gin and echo, whose
// handlers are not those of net/http. Copy the file that you need. chi needs no adapter.
package routers

import (
	"bufio"
	"net"
	"net/http"

	"github.com/gin-gonic/gin"
)

// Gin returns protect as gin middleware. Handlers find their transaction and their key
// in c.Request.Context(), and not in c itself.
func Gin(protect func(http.Handler) http.Handler) gin.HandlerFunc {
	return func(c *gin.Context) {
		writer, request := c.Writer, c.Request
		defer func() { c.Writer, c.Request = writer, request }()
		protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if w == writer { // The request needs no key, so its response is not held back.
				c.Next()
				return
			}
			c.Writer, c.Request = &ginWriter{ResponseWriter: writer, held: w, status: writer.Status(), size: -1}, r
			c.Next()
			c.Writer.WriteHeaderNow()
		})).ServeHTTP(writer, request)
		c.Abort() // After a replay or a refusal, gin would go on to the handler.
	}
}

// A ginWriter sends a handler's response to the middleware. Like gin's own writer, it
// keeps the status back until the body begins, since gin sets headers after the status.
type ginWriter struct {
	gin.ResponseWriter
	held   http.ResponseWriter
	status int
	size   int // It is -1 until the status has been written.
}

func (w *ginWriter) Header() http.Header { return w.held.Header() }
func (w *ginWriter) Status() int         { return w.status }
func (w *ginWriter) Size() int           { return w.size }
func (w *ginWriter) Written() bool       { return w.size >= 0 }

func (w *ginWriter) WriteHeader(status int) {
	if status > 0 && !w.Written() {
		w.status = status
	}
}

func (w *ginWriter) WriteHeaderNow() {
	if !w.Written() {
		w.size = 0
		w.held.WriteHeader(w.status)
	}
}

func (w *ginWriter) Write(data []byte) (int, error) {
	w.WriteHeaderNow()
	n, err := w.held.Write(data)
	w.size += n
	return n, err
}

func (w *ginWriter) WriteString(text string) (int, error) { return w.Write([]byte(text)) }

// Flush panics with the middleware's refusal, which it has no other way to report.
func (w *ginWriter) Flush() {
	if err := http.NewResponseController(w.held).Flush(); err != nil {
		panic(err)
	}
}

func (w *ginWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.held).Hijack()
}
