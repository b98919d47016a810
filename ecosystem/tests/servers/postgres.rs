use std::time::Duration;

use sqlx::PgPool;

use crate::service::{Store, define_scenarios};

impl Store for PgPool {
    async fn connect() -> Self {
        PgPool::connect(&crate::read_server_url("POSTGRES_URL"))
            .await
            .unwrap()
    }

    async fn divide(&self, divisor: i32) -> Result<i32, String> {
        let query = sqlx::query_scalar("SELECT 60 / $1").bind(divisor);
        query
            .fetch_one(self)
            .await
            .map_err(|error| error.to_string())
    }

    async fn run_slow_query(&self, latency: Duration) {
        let query = sqlx::query("SELECT pg_sleep($1)").bind(latency.as_secs_f64());
        query.execute(self).await.unwrap();
    }

    async fn fetch_text(&self, length: usize) -> usize {
        let query = sqlx::query_scalar::<_, String>("SELECT repeat('x', $1)").bind(length as i32);
        query.fetch_one(self).await.unwrap().len()
    }
}

define_scenarios!(PgPool);
