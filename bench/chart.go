package main

import "fmt"

// drawChart draws the shares of no dedupe as bars, with their quartiles, in SVG.
func drawChart(groups ...comparison) []byte {
	const left, scale, step = 170, 340.0, 24
	order := []string{noDedupe, claimingLast, withIdemgen, byHand, withDBOS}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="12" y="24" font-weight="bold">Throughput on PostgreSQL with pgx, as a share of no dedupe (median and quartiles)</text>
`, 44+len(groups)*(len(order)+1)*step+8*len(groups))
	y := 36
	for _, group := range groups {
		svg = fmt.Appendf(svg, "<text x=\"12\" y=\"%d\" fill=\"#555\">%s</text>\n", y+16, group.title)
		for _, name := range order {
			y += step
			share, colour := group.shares[name], "#b8c0c8"
			if name == withIdemgen || name == claimingLast {
				colour = "#3b8fd9"
			}
			low, high := left+scale*share.quantile(0.25), left+scale*share.quantile(0.75)
			svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.0f" height="18" fill="%s"/>`,
				left-8, y+14, name, left, y, scale*share.median(), colour)
			svg = fmt.Appendf(svg, "<path d=\"M%.0f %dH%.0f\" stroke=\"black\"/><text x=\"%.0f\" y=\"%d\">%.2f</text>\n",
				low, y+9, high, high+6, y+14, share.median())
		}
		y += step + 8
	}
	return append(svg, "</svg>\n"...)
}
