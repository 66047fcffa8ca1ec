"""The exporter of each feed format."""

LINE_FORMATS = ("jsonlines", "jsonl", "jl")
DATABASES = ("sqlite", "duckdb", "postgresql")
"""Each of these is both a format and the scheme of its storage."""

EXPORTERS = {
    **dict.fromkeys(LINE_FORMATS, "ladon_scrapy.feeds.exporters.JsonLinesExporter"),
    "json": "ladon_scrapy.feeds.exporters.JsonExporter",
    "csv": "ladon_scrapy.feeds.exporters.CsvExporter",
    "xml": "ladon_scrapy.feeds.exporters.XmlExporter",
    "parquet": "ladon_scrapy.feeds.parquet.ParquetExporter",
}
TABLE_EXPORTER = "ladon_scrapy.feeds.database.TableExporter"
TABLE_STORAGE = "ladon_scrapy.feeds.database.DatabaseFeed"
