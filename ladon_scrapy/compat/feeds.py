"""The private parts of Scrapy's feed exporter that ours uses."""

from typing import Any

from scrapy.extensions.feedexport import FeedExporter, FeedSlot, apply_uri_params


class ExtensibleFeedExporter(FeedExporter):
    """Reads the settings and makes slots, as Scrapy does.

    Over one feed that is not valid, Scrapy logs an error, switches them all off and crawls on.
    Here ``new_slot`` raises instead.
    """

    def _storage_supported(self, uri: str, feed_options: dict[str, Any]) -> bool:
        return True

    def _exporter_supported(self, format_: str) -> bool:
        return True

    def _settings_are_valid(self) -> bool:
        return True

    def new_slot(self, template: str, previous: FeedSlot | None) -> FeedSlot:
        """The first batch of the feed with this URI, or the one after ``previous``."""
        spider, options = self.crawler.spider, self.feeds[template]
        assert spider is not None
        if previous is None:
            self._check_options(template, options)
        try:
            params = self._get_uri_params(spider, options["uri_params"], previous)
            uri = apply_uri_params(template, params)
        except KeyError as error:
            raise ValueError(f"its placeholder {error} is no attribute of the spider") from None
        batch_id = previous.batch_id + 1 if previous else 1
        slot = self._start_new_batch(batch_id, uri, options, spider, template)
        if previous is None:
            self._check_storage_mode(slot.uri.partition(":")[0], slot.storage, options)
        return slot

    def _check_options(self, template: str, options: dict[str, Any]) -> None:
        if options["format"] not in self.exporters:
            known = ", ".join(self.exporters)
            raise ValueError(f"its format {options['format']!r} is none of {known}")
        names_batch = "%(batch_time)s" in template or "%(batch_id)" in template
        if options["batch_item_count"] and not names_batch:
            raise ValueError("a feed in batches needs %(batch_id)d or %(batch_time)s in its name")
