"""The exporter of each feed format."""

EXPORTERS = {
    **dict.fromkeys(("jsonlines", "jsonl", "jl"), "ladon_scrapy.feeds.exporters.JsonLinesExporter"),
    "json": "ladon_scrapy.feeds.exporters.JsonExporter",
    "csv": "ladon_scrapy.feeds.exporters.CsvExporter",
    "xml": "ladon_scrapy.feeds.exporters.XmlExporter",
    "parquet": "ladon_scrapy.feeds.parquet.ParquetExporter",
}
