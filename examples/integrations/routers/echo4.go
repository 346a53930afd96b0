package routers

import (
	"net/http"

	"github.com/labstack/echo/v4"
)

// Echo4 returns protect as middleware for echo v4. Unlike echo.WrapMiddleware, it turns a
// handler's error into a response while protect can still see that.
func Echo4(protect func(http.Handler) http.Handler) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			response, request := c.Response(), c.Request()
			defer func() { c.SetResponse(response); c.SetRequest(request) }()
			protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				c.SetResponse(echo.NewResponse(w, c.Echo()))
				c.SetRequest(r)
				if err := next(c); err != nil {
					c.Error(err)
				} else if !c.Response().Committed {
					c.Response().WriteHeader(http.StatusOK)
				}
			})).ServeHTTP(response, request)
			return nil
		}
	}
}
