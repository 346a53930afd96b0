// Package openapitest holds every OpenAPI document in the repository to two tools that
// clients in other languages use: Ajv and Redocly. The tests install them with npm.
package openapitest
