package main

import "fmt"

// drawChart draws the shares of no dedupe as bars, with their quartiles, in SVG.
func drawChart(f *field, shares [][]series) []byte {
	const left, scale, step = 170, 440.0, 24
	order := []string{noDedupe, withIdemgen, byHand, lookUpFirst, withDBOS}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="700" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="12" y="24" font-weight="bold">Throughput on PostgreSQL with pgx, as a share of no dedupe (median and quartiles)</text>
`, 44+len(shares)*(len(order)+1)*step+8*len(shares))
	y := 36
	for group, callers := range callerCounts {
		svg = fmt.Appendf(svg, "<text x=\"12\" y=\"%d\" fill=\"#555\">Callers: %d</text>\n", y+16, callers)
		for _, name := range order {
			y += step
			share, colour := shares[group][f.index(name)], "#b8c0c8"
			if name == withIdemgen {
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
