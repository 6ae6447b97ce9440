engine_sources += files(
  'canonical.c',
  'outline.c',
  'pattern.c',
  'read.c',
  'schema.c',
  'schema_parts.c',
  'schema_shapes.c',
  'schema_values.c',
  'shield.c',
  'tags.c',
  'value.c',
)
