package routers

import (
	"net/http"

	"github.com/labstack/echo/v5"
)

// Echo5 returns protect as middleware for echo v5. Unlike echo.WrapMiddleware, it turns a
// handler's error into a response while protect can still see that.
func Echo5(protect func(http.Handler) http.Handler) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			response, request := c.Response(), c.Request()
			defer func() { c.SetResponse(response); c.SetRequest(request) }()
			protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				held := echo.NewResponse(w, c.Logger())
				c.SetResponse(held)
				c.SetRequest(r)
				if err := next(c); err != nil {
					c.Echo().HTTPErrorHandler(c, err)
				} else if !held.Committed {
					held.WriteHeader(http.StatusOK)
				}
			})).ServeHTTP(response, request)
			return nil
		}
	}
}
