site_name: Ladon on Scrapy
strict: true
theme:
  name: material
  font: false # or each page would load fonts from another site
markdown_extensions:
  - pymdownx.superfences
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - Guides:
      - guides/tutorial.md
      - guides/sites.md
      - guides/adapters.md
      - guides/recipes.md
      - guides/rendering.md
      - guides/politeness.md
      - guides/saving.md
      - guides/updates.md
      - guides/library.md
      - guides/scrapy.md
      - guides/operations.md
      - guides/scaling.md
      - guides/from-the-original.md
  - Reference:
      - reference/api.md
      - reference/options.md
      - reference/running.md
      - reference/stages.md
      - reference/page.md
      - reference/sites.md
      - reference/browser.md
      - reference/feeds.md
      - reference/jobs.md
      - reference/updates.md
      - reference/networking.md
      - reference/politeness.md
      - reference/http.md
      - reference/scrapy.md
      - reference/workers.md
      - reference/resolution.md
  - measurements.md
  - architecture.md
